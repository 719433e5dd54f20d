// Prints a queue's length, read with the one call that KEDA's azure-servicebus scaler makes.
//
// Usage: scaler QUEUE < connection-string
package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"

	"busway/scenarios/fatal"
)

func main() {
	options := &admin.ClientOptions{}
	options.Retry.MaxRetries = -1
	client := fatal.Must(admin.NewClientFromConnectionString(string(fatal.Must(io.ReadAll(os.Stdin))), options))
	fmt.Println(fatal.Must(client.GetQueueRuntimeProperties(context.Background(), os.Args[1], nil)).ActiveMessageCount)
}
