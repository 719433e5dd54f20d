// Sends to a topic and reads its subscription "all" with no key, then listens until its link is closed.
package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"

	"busway/scenarios/fatal"
)

func main() {
	ctx, topic, host := context.Background(), os.Args[1], os.Getenv("SERVICEBUS_NAMESPACE")
	credential := fatal.Must(azidentity.NewWorkloadIdentityCredential(nil))
	options := &azservicebus.ClientOptions{RetryOptions: azservicebus.RetryOptions{MaxRetries: -1}}
	// Only under busway dev does the host have a port, which the SDK would take for a part of its name.
	if name, _, err := net.SplitHostPort(host); err == nil {
		options.TLSConfig = &tls.Config{ServerName: name}
	}
	client := fatal.Must(azservicebus.NewClient(host, credential, options))

	fatal.Check(fatal.Must(client.NewSender(topic, nil)).SendMessage(ctx, &azservicebus.Message{Body: []byte("hello")}, nil))
	counts := fatal.Must(fatal.Must(admin.NewClient(host, credential, nil)).GetSubscriptionRuntimeProperties(ctx, topic, "all", nil))
	fmt.Println("counted", counts.ActiveMessageCount)

	receiver := fatal.Must(client.NewReceiverForSubscription(topic, "all", nil))
	fmt.Println("peeked", string(fatal.Must(receiver.PeekMessages(ctx, 1, nil))[0].Body))
	for {
		messages, err := receiver.ReceiveMessages(ctx, 1, nil)
		if err != nil {
			fmt.Println("closed:", err)
			time.Sleep(time.Hour)
			return
		}
		fatal.Check(receiver.CompleteMessage(ctx, messages[0], nil))
		fmt.Println("received", string(messages[0].Body))
	}
}
