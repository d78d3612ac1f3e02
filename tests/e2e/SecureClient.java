import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.stream.Collectors;
import org.apache.zookeeper.KeeperException;
import org.apache.zookeeper.ZooKeeper;
import org.apache.zookeeper.client.ZKClientConfig;

/**
 * Each line of input is an address and client properties (key=value), with tabs between. The answer is a line with
 * the identities that the server sees in such a client, or with the error that the client got.
 */
public class SecureClient {
    private static String identities(String[] words) throws Exception {
        ZKClientConfig config = new ZKClientConfig();
        for (int i = 1; i < words.length; i++) {
            String[] property = words[i].split("=", 2);
            config.setProperty(property[0], property[1]);
        }
        try (ZooKeeper client = new ZooKeeper(words[0], 30000, event -> { }, config)) {
            client.getData("/", false, null);
            return client.whoAmI().stream().map(id -> id.getAuthScheme() + ":" + id.getUser()).sorted()
                .collect(Collectors.joining(" "));
        } catch (KeeperException refusal) {
            return refusal.code().name();
        }
    }

    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null;) {
            System.out.println(identities(line.split("\t")));
        }
        System.exit(0);
    }
}
