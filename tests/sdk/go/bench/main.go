// The scenarios that tests/bench/growth times: bench SCENARIO SIZE. All but "links" use the queue "q".
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	bus "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"busway/scenarios/fatal"
)

const batchSize = 100

var (
	ctx    = context.Background()
	body   = make([]byte, 1024)
	client = fatal.Must(bus.NewClientFromConnectionString(os.Getenv("CONNECTION_STRING"), nil))
)

type message = *bus.ReceivedMessage

// forEach works on a batch at once, as an application with several handlers does.
func forEach(messages []message, handle func(message) error) {
	for batch := range slices.Chunk(messages, batchSize) {
		var handlers sync.WaitGroup
		for _, each := range batch {
			handlers.Go(func() { fatal.Check(handle(each)) })
		}
		handlers.Wait()
	}
}

func receive(receiver *bus.Receiver, size int, handle func(message) error) (all []message) {
	for len(all) < size {
		batch := fatal.Must(receiver.ReceiveMessages(ctx, min(batchSize, size-len(all)), nil))
		forEach(batch, handle)
		all = append(all, batch...)
	}
	return all
}

func complete(receiver *bus.Receiver, size int) {
	receive(receiver, size, func(each message) error { return receiver.CompleteMessage(ctx, each, nil) })
}

func roundTrip(sender *bus.Sender, receiver *bus.Receiver, size int) {
	for range size / batchSize {
		batch := fatal.Must(sender.NewMessageBatch(ctx, nil))
		for range batchSize {
			fatal.Check(batch.AddMessage(&bus.Message{Body: body}, nil))
		}
		fatal.Check(sender.SendMessageBatch(ctx, batch, nil))
	}
	complete(receiver, size)
}

func peek(receiver *bus.Receiver, size int) {
	for size > 0 {
		page := fatal.Must(receiver.PeekMessages(ctx, batchSize, nil))
		if len(page) == 0 {
			log.Fatalf("%d messages are missing", size)
		}
		size -= len(page)
	}
}

func schedule(sender *bus.Sender, size int) {
	var numbers []int64
	batch := slices.Repeat([]*bus.Message{{Body: body}}, batchSize)
	for range size / batchSize {
		numbers = append(numbers, fatal.Must(sender.ScheduleMessages(ctx, batch, time.Now().Add(time.Hour), nil))...)
	}
	for some := range slices.Chunk(numbers, batchSize) {
		fatal.Check(sender.CancelScheduledMessages(ctx, some, nil))
	}
}

func sessions(size int) {
	for range size {
		session := fatal.Must(client.AcceptNextSessionForQueue(ctx, "q", nil))
		fatal.Check(session.CompleteMessage(ctx, fatal.Must(session.ReceiveMessages(ctx, 1, nil))[0], nil))
		fatal.Check(session.SetSessionState(ctx, body, nil))
		if !slices.Equal(fatal.Must(session.GetSessionState(ctx, nil)), body) {
			log.Fatal("the state has changed")
		}
		fatal.Check(session.Close(ctx))
	}
}

// Every link stays open.
func links(size int) {
	for number := range size {
		queue := fmt.Sprint("q", number)
		fatal.Check(fatal.Must(client.NewSender(queue, nil)).SendMessage(ctx, &bus.Message{Body: body}, nil))
		receiver := fatal.Must(client.NewReceiverForQueue(queue, nil))
		peek(receiver, 1)
		complete(receiver, 1)
	}
}

func main() {
	size := fatal.Must(strconv.Atoi(os.Args[2]))
	sender, receiver := fatal.Must(client.NewSender("q", nil)), fatal.Must(client.NewReceiverForQueue("q", nil))
	deadLetter := func(each message) error { return receiver.DeadLetterMessage(ctx, each, nil) }
	switch os.Args[1] {
	case "round-trip":
		roundTrip(sender, receiver, size)
	case "peek":
		peek(receiver, size)
	case "renew":
		locked := receive(receiver, size, func(each message) error { return receiver.RenewMessageLock(ctx, each, nil) })
		forEach(locked, func(each message) error { return receiver.AbandonMessage(ctx, each, nil) })
	case "defer":
		deferred := receive(receiver, size, func(each message) error { return receiver.DeferMessage(ctx, each, nil) })
		forEach(deferred, func(each message) error {
			return deadLetter(fatal.Must(receiver.ReceiveDeferredMessages(ctx, []int64{*each.SequenceNumber}, nil))[0])
		})
	case "dead-letter":
		receive(receiver, size, deadLetter)
	case "dead-letters":
		complete(fatal.Must(client.NewReceiverForQueue("q", &bus.ReceiverOptions{SubQueue: bus.SubQueueDeadLetter})), size)
	case "schedule":
		schedule(sender, size)
	case "sessions":
		sessions(size)
	case "links":
		links(size)
	default:
		log.Fatalf("there is no scenario %q", os.Args[1])
	}
	fatal.Check(client.Close(ctx))
}
