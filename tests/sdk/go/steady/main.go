// The Go application of tests/e2e/support/durability/clients.py.
package main

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"busway/scenarios/fatal"
)

var hasShortRetries = os.Getenv("RETRIES") == "short"

func say(kind, detail string) {
	fmt.Println(time.Now().UnixMilli(), kind, strings.ReplaceAll(detail, "\n", " "))
}

// The SDK retries a completion on the link that brought the message, even if that is gone, for about 45 seconds.
func complete(receiver *azservicebus.Receiver, message *azservicebus.ReceivedMessage) error {
	if !hasShortRetries {
		return receiver.CompleteMessage(context.Background(), message, nil)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	return receiver.CompleteMessage(ctx, message, nil)
}

func roundTrip(sender *azservicebus.Sender, receiver *azservicebus.Receiver, number string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := sender.SendMessage(ctx, &azservicebus.Message{Body: []byte(number)}, nil); err != nil {
		return err
	}
	say("sent", number)
	messages, err := receiver.ReceiveMessages(ctx, 10, nil)
	for _, message := range messages {
		say("received", string(message.Body))
		err = complete(receiver, message)
	}
	return err
}

func main() {
	var options azservicebus.ClientOptions
	if hasShortRetries {
		options.RetryOptions = azservicebus.RetryOptions{
			MaxRetries: 60, RetryDelay: 100 * time.Millisecond, MaxRetryDelay: time.Second,
		}
	}
	client := fatal.Must(azservicebus.NewClientFromConnectionString(os.Getenv("CONNECTION_STRING"), &options))
	sender := fatal.Must(client.NewSender(os.Getenv("QUEUE"), nil))
	receiver := fatal.Must(client.NewReceiverForQueue(os.Getenv("QUEUE"), nil))
	for number := 0; ; number++ {
		if err := roundTrip(sender, receiver, strconv.Itoa(number)); err != nil {
			say("failed", err.Error())
		}
		time.Sleep(20 * time.Millisecond)
	}
}
