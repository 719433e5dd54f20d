import com.azure.messaging.servicebus.ServiceBusConnectionStringProperties;
import java.util.Objects;
import org.apache.qpid.jms.JmsConnectionFactory;

/** What tests/bench/growth times: sends SIZE messages to the queue "q" at URL one by one, then receives them. */
final class JmsBench {
    private static final int PATIENCE_MILLIS = 30_000;

    public static void main(String[] arguments) {
        int size = Integer.parseInt(arguments[0]);
        var key = ServiceBusConnectionStringProperties.parse(System.getenv("CONNECTION_STRING"));
        var factory = new JmsConnectionFactory(arguments[1]);
        try (var context = factory.createContext(key.getSharedAccessKeyName(), key.getSharedAccessKey())) {
            var queue = context.createQueue("q");
            var producer = context.createProducer();
            for (int sent = 0; sent < size; sent++) {
                producer.send(queue, new byte[1024]);
            }
            var consumer = context.createConsumer(queue);
            for (int received = 0; received < size; received++) {
                Objects.requireNonNull(consumer.receive(PATIENCE_MILLIS), "a message is missing");
            }
        }
    }
}
