import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Comparator;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import org.apache.curator.RetryLoop;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.WatcherRemoveCuratorFramework;
import org.apache.curator.framework.api.transaction.CuratorOp;
import org.apache.curator.framework.recipes.locks.InterProcessLock;
import org.apache.curator.retry.RetryUntilElapsed;
import org.apache.curator.utils.PathUtils;
import org.apache.curator.utils.ZKPaths;
import org.apache.zookeeper.CreateMode;
import org.apache.zookeeper.KeeperException.NoAuthException;
import org.apache.zookeeper.KeeperException.NoNodeException;
import org.apache.zookeeper.WatchedEvent;
import org.apache.zookeeper.Watcher;
import org.apache.zookeeper.data.Stat;

/**
 * A re-entrant mutex that takes turns on Paddock, and waits as Curator does on Apache ZooKeeper. It replaces
 * InterProcessMutex, and the two exclude each other, so a fleet can change over one process at a time.
 *
 * <pre>
 * TurnLock lock = new TurnLock(client, "/locks/stock");
 * lock.acquire();
 * try {
 *     store.write(lock.token(), ...);
 *     client.transaction().forOperations(lock.guard(), client.transactionOp().setData().forPath("/stock", data));
 * } finally {
 *     lock.release();
 * }
 * </pre>
 */
public final class TurnLock implements InterProcessLock {
    private final CuratorFramework client;
    private final String path;
    private final Map<Thread, Ticket> holders = new ConcurrentHashMap<>();

    public TurnLock(CuratorFramework client, String path) {
        this.client = client;
        this.path = PathUtils.validatePath(path);
    }

    @Override
    public void acquire() throws Exception {
        acquire(Long.MAX_VALUE, TimeUnit.NANOSECONDS);
    }

    @Override
    public boolean acquire(long time, TimeUnit unit) throws Exception {
        if (isOwnedByCurrentThread()) {
            held().depth++;
            return true;
        }
        long start = System.nanoTime();
        for (int retries = 0; ; retries++) {
            try {
                return queue(start + unit.toNanos(Math.max(time, 0)));
            } catch (NoNodeException ticketLost) {
                long elapsedMs = TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - start);
                if (!client.getZookeeperClient().getRetryPolicy()
                        .allowRetry(retries, elapsedMs, RetryLoop.getDefaultRetrySleeper())) {
                    throw ticketLost;
                }
            }
        }
    }

    /** Stop all work under the lock first: the next holder may start at once, even if this throws. */
    @Override
    public void release() throws Exception {
        Ticket ticket = held();
        if (--ticket.depth > 0) {
            return;
        }
        holders.remove(Thread.currentThread());
        try {
            // Curator sends a guaranteed delete again until it is answered.
            client.delete().quietly().guaranteed().forPath(ticket.guard());
        } catch (NoAuthException refused) {
            if (!ticket.byTurn) { // A turn is refused only to a new session, and the ticket ends with the old one.
                throw refused;
            }
        }
    }

    @Override
    public boolean isAcquiredInThisProcess() {
        return !holders.isEmpty();
    }

    public boolean isOwnedByCurrentThread() {
        return holders.containsKey(Thread.currentThread());
    }

    /** The fencing token. Send it with each write to another store, which must refuse one below its highest. */
    public long token() {
        return held().token;
    }

    /** A transaction that has this among its operations throws NoNodeException unless the lock is still held. */
    public CuratorOp guard() throws Exception {
        return client.transactionOp().check().forPath(held().guard());
    }

    private Ticket held() {
        Ticket ticket = holders.get(Thread.currentThread());
        if (ticket == null) {
            throw new IllegalMonitorStateException("this thread does not hold " + path);
        }
        return ticket;
    }

    private boolean queue(long deadline) throws Exception {
        // Protection puts a UUID in the name, by which Curator finds the node after a lost reply.
        Ticket ticket = new Ticket(client.create().creatingParentContainersIfNeeded().withProtection()
                .withMode(CreateMode.EPHEMERAL_SEQUENTIAL).forPath(ZKPaths.makePath(path, "lock-")));
        try {
            if (ticket.await(deadline)) {
                holders.put(Thread.currentThread(), ticket);
                return true;
            }
        } finally {
            if (!isOwnedByCurrentThread()) { // In the background, where neither an interrupt nor an outage stops it.
                ticket.watching.removeWatchers();
                client.delete().guaranteed().inBackground().forPath(ticket.node);
            }
        }
        return false;
    }

    private final class Ticket implements Watcher {
        final String node;
        final WatcherRemoveCuratorFramework watching = client.newWatcherRemoveCuratorFramework();
        final BlockingQueue<Event.EventType> events = new LinkedBlockingQueue<>();
        boolean byTurn;
        long token;
        int depth = 1;

        Ticket(String node) {
            this.node = node;
        }

        /** What a guarded write checks, and a release deletes. */
        String guard() {
            return byTurn ? node + "/turn" : node;
        }

        /** A reconnection is a reason to look again: no event tells of a ticket that was deleted meanwhile. */
        @Override
        public void process(WatchedEvent event) {
            if (event.getState() != Event.KeeperState.Disconnected) {
                events.add(event.getType());
            }
        }

        boolean await(long deadline) throws Exception {
            byTurn = client.checkExists().forPath(node + "/queued") != null;
            while (true) {
                boolean holds = byTurn ? watching.checkExists().usingWatcher(this).forPath(guard()) != null : isFirst();
                Stat stat = client.checkExists().forPath(node);
                // Curator may start a new session while the servers still keep the old one's ticket.
                long session = client.getZookeeperClient().getZooKeeper().getSessionId();
                if (stat == null || stat.getEphemeralOwner() != session) {
                    throw new NoNodeException(node);
                }
                token = stat.getCzxid();
                if (holds) {
                    return true;
                }
                Event.EventType event = events.poll(deadline - System.nanoTime(), TimeUnit.NANOSECONDS);
                if (event == null || event == Event.EventType.NodeCreated) { // Only a turn is ever created.
                    return event != null;
                }
            }
        }

        /** Curator's way. If this ticket is not the first, it watches the one before. */
        boolean isFirst() throws Exception {
            while (true) {
                Optional<String> before = client.getChildren().forPath(path).stream()
                        .filter(name -> name.matches(".*[0-9]{10}") && number(name) < number(node))
                        .max(Comparator.comparingLong(TurnLock::number));
                if (!before.isPresent()) {
                    return true;
                }
                try {
                    watching.getData().usingWatcher(this).forPath(ZKPaths.makePath(path, before.get()));
                    return false;
                } catch (NoNodeException gone) {
                    // It may have been a waiter that gave up, so list again.
                }
            }
        }
    }

    private static long number(String name) {
        return Long.parseLong(name.substring(name.length() - 10));
    }

    /** Takes a connect string, and obeys lines of "acquire PATH SECONDS", "write PATH TEXT" and "release". */
    public static void main(String[] args) throws Exception {
        try (CuratorFramework client = CuratorFrameworkFactory.newClient(args[0], new RetryUntilElapsed(600_000, 50))) {
            client.start();
            BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
            TurnLock lock = null;
            for (String line; (line = input.readLine()) != null;) {
                String[] words = line.split(" ");
                if (words[0].equals("acquire")) {
                    lock = new TurnLock(client, words[1]);
                    boolean holds = lock.acquire(Long.parseLong(words[2]), TimeUnit.SECONDS);
                    System.out.println(holds ? "token " + lock.token() : "timeout");
                } else if (words[0].equals("write")) {
                    try {
                        client.transaction().forOperations(lock.guard(), client.transactionOp().setData()
                                .forPath(words[1], words[2].getBytes(StandardCharsets.UTF_8)));
                        System.out.println("written");
                    } catch (NoNodeException lost) {
                        System.out.println("refused");
                    }
                } else {
                    lock.release();
                    System.out.println("released");
                }
            }
        }
    }
}
