import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.*;
import java.util.concurrent.*;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.leader.LeaderLatch;
import org.apache.curator.framework.recipes.locks.*;
import org.apache.curator.retry.RetryUntilElapsed;
import org.apache.curator.x.discovery.*;

/** Calls Curator's recipes as told on stdin, as recipes-actor calls ours. actors.py has the protocol. */
public final class CuratorActor {
    static final int SHARED = 2;
    static final Map<String, Object> HANDLES = new ConcurrentHashMap<>();
    static CuratorFramework client;

    public static void main(String[] args) throws Exception {
        client = CuratorFrameworkFactory.newClient(args[0], Integer.parseInt(args[1]), 60_000,
                new RetryUntilElapsed(60_000, 50));
        client.start();
        Map<String, ExecutorService> threads = new HashMap<>();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        for (String line; (line = input.readLine()) != null;) {
            String[] words = line.split("\t", -1);
            threads.computeIfAbsent(words[0], name -> Executors.newSingleThreadExecutor())
                    .execute(() -> System.out.println(words[0] + "\t" + answer(words)));
        }
        client.close();
        System.exit(0);
    }

    static String answer(String[] words) {
        try {
            List<String> values = new ArrayList<>(List.of("Ok"));
            values.addAll(run(words[1], Arrays.copyOfRange(words, 2, words.length)));
            return String.join("\t", values);
        } catch (TimeoutException error) {
            return "Timeout\t";
        } catch (Exception error) {
            return "Exception\t" + error.toString().replace('\n', ' ');
        }
    }

    static String keep(Object handle) {
        String name = UUID.randomUUID().toString();
        HANDLES.put(name, handle);
        return name;
    }

    static void within(boolean inTime) throws TimeoutException {
        if (!inTime) {
            throw new TimeoutException();
        }
    }

    static List<String> run(String command, String[] args) throws Exception {
        Object handle = HANDLES.get(args[0]);
        switch (command) {
            case "session":
                within(client.blockUntilConnected(Integer.parseInt(args[0]), MILLISECONDS));
                return List.of("" + client.getZookeeperClient().getZooKeeper().getSessionId());
            case "open":
                return List.of(keep(open(args[0], args[1], Integer.parseInt(args[2]))));
            case "acquire":
                return List.of(keep(acquire(handle, Integer.parseInt(args[1]), Long.parseLong(args[2]))), "0", "");
            case "join":
                LeaderLatch latch = new LeaderLatch(client, args[0], args[1]);
                latch.start();
                return List.of(keep(latch));
            case "lead":
                within(((LeaderLatch) handle).await(Long.parseLong(args[1]), MILLISECONDS));
                return List.of("0");
            case "leader_id":
                return List.of(((LeaderLatch) handle).getLeader().getId());
            case "register_address":
                return List.of(keep(register(args[0], args[1], Integer.parseInt(args[2]))));
            case "query":
                return query(args[0]);
            case "release", "leave", "unregister":
                ((AutoCloseable) handle).close();
                return List.of();
            case "close":
                return List.of();
            default:
                throw new IllegalArgumentException("no such command: " + command);
        }
    }

    static Object open(String kind, String path, int leases) {
        return switch (kind) {
            case "1" -> new InterProcessMutex(client, path);
            case "3" -> new InterProcessReadWriteLock(client, path);
            case "4" -> new InterProcessSemaphoreV2(client, path, leases);
            default -> throw new IllegalArgumentException("no such kind: " + kind);
        };
    }

    static AutoCloseable acquire(Object handle, int flags, long waitMs) throws Exception {
        if (handle instanceof InterProcessSemaphoreV2 semaphore) {
            Lease lease = semaphore.acquire(waitMs, MILLISECONDS);
            within(lease != null);
            return lease;
        }
        InterProcessMutex mutex = handle instanceof InterProcessReadWriteLock lock
                ? (flags & SHARED) != 0 ? lock.readLock() : lock.writeLock()
                : (InterProcessMutex) handle;
        within(mutex.acquire(waitMs, MILLISECONDS));
        return mutex::release;
    }

    static String parent(String path) {
        return path.substring(0, path.lastIndexOf('/'));
    }

    static String name(String path) {
        return path.substring(path.lastIndexOf('/') + 1);
    }

    static ServiceDiscoveryBuilder<String> discovery(String service) {
        return ServiceDiscoveryBuilder.builder(String.class).client(client).basePath(parent(service));
    }

    static AutoCloseable register(String path, String address, int port) throws Exception {
        ServiceInstance<String> instance = ServiceInstance.<String>builder().name(name(parent(path))).id(name(path))
                .address(address).port(port).sslPort(port + 1).payload("text")
                .uriSpec(new UriSpec("{scheme}://{address}:{port}")).build();
        ServiceDiscovery<String> discovery = discovery(parent(path)).thisInstance(instance).build();
        discovery.start();
        return discovery;
    }

    static List<String> query(String service) throws Exception {
        client.getZookeeperClient().getZooKeeper().sync(service, (code, path, context) -> { }, null);
        return discovery(service).build().queryForInstances(name(service)).stream()
                .map(it -> it.getName() + " " + it.getId() + " " + it.getAddress() + " " + it.getPort() + " "
                        + it.getServiceType() + " " + it.isEnabled())
                .sorted().toList();
    }
}
