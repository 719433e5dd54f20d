// Does one thing with Microsoft's JavaScript SDK: a JSON request on stdin, a JSON answer on stdout.
const { readFileSync } = require("node:fs");
const { ServiceBusClient } = require("@azure/service-bus");

const order = (total) => ({ body: { total }, applicationProperties: { total } });

async function send(client, { entity, totals }) {
  const sender = client.createSender(entity);
  for (const total of totals) {
    await sender.sendMessages(order(total));
  }
  return totals.length;
}

async function sendBatch(client, { entity, totals }) {
  const sender = client.createSender(entity);
  const batch = await sender.createMessageBatch();
  for (const total of totals) {
    batch.tryAddMessage(order(total));
  }
  await sender.sendMessages(batch);
  return batch.count;
}

async function receive(client, { entity, subscription, count, settle = "complete", options = {} }) {
  const receiver = client.createReceiver(...[entity, subscription].filter(Boolean), options);
  const seen = [];
  while (seen.length < count) {
    const messages = await receiver.receiveMessages(count - seen.length, { maxWaitTimeInMs: 30_000 });
    if (messages.length === 0) {
      throw new Error(`only ${JSON.stringify(seen)} arrived`);
    }
    for (const message of messages) {
      const { body, deliveryCount, deadLetterReason } = message;
      seen.push({ total: body.total, deliveryCount, deadLetterReason });
      if (receiver.receiveMode === "peekLock") {
        await receiver[`${settle}Message`](message);
      }
    }
  }
  return seen;
}

async function main() {
  const request = JSON.parse(readFileSync(0, "utf8"));
  const client = new ServiceBusClient(request.connectionString, { retryOptions: { maxRetries: 0 } });
  try {
    return await { send, sendBatch, receive }[request.action](client, request);
  } catch (error) {
    return { error: error.code, message: error.message };
  } finally {
    await client.close();
  }
}

main().then((answer) => console.log(JSON.stringify(answer)));
