import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.locks.StandardLockInternalsDriver;
import org.apache.curator.retry.RetryForever;
import org.apache.zookeeper.KeeperException;
import org.apache.zookeeper.data.Stat;

/**
 * Curator's clients for cutovers.py, as its KazooSide is kazoo's. It reads "start NAME SERVERS", "mark", "count"
 * and "finish", and answers each with a line.
 */
public class CutoverClients {
    static final AtomicInteger inside = new AtomicInteger(), overlaps = new AtomicInteger();

    static class Side {
        final String name;
        final CuratorFramework client;
        final InterProcessMutex held;
        final long session;
        final List<Thread> threads = new ArrayList<>();
        volatile boolean done;
        volatile int writes, holds, failures;
        volatile long longestGapNs;

        Side(String name, String servers) throws Exception {
            this.name = name;
            client = CuratorFrameworkFactory.newClient(servers, 30000, 30000, new RetryForever(10));
            client.start();
            held = new InterProcessMutex(client, "/held/" + name);
            held.acquire();
            session = client.getZookeeperClient().getZooKeeper().getSessionId();
            repeat(this::write);
            InterProcessMutex shared = new InterProcessMutex(client, "/shared/curator", new Driver());
            repeat(() -> hold(shared));
        }

        /** After two lost connections in a row, Curator 5.4's create gives up and returns null, on Apache too. */
        class Driver extends StandardLockInternalsDriver {
            @Override
            public String createsTheLock(CuratorFramework client, String path, byte[] data) throws Exception {
                String made = super.createsTheLock(client, path, data);
                if (made != null) {
                    return made;
                }
                String parent = path.substring(0, path.lastIndexOf('/'));
                for (String child : client.getChildren().forPath(parent)) {
                    Stat stat = client.checkExists().forPath(parent + "/" + child);
                    if (stat != null && stat.getEphemeralOwner() == session) {
                        return parent + "/" + child;
                    }
                }
                return createsTheLock(client, path, data);
            }
        }

        interface Step {
            void run() throws Exception;
        }

        void repeat(Step step) {
            Thread thread = new Thread(() -> {
                try {
                    while (!done) {
                        step.run();
                    }
                } catch (Exception e) {
                    e.printStackTrace();
                    failures++;
                }
            });
            threads.add(thread);
            thread.start();
        }

        void write() throws Exception {
            long start = System.nanoTime();
            try {
                client.create().forPath("/written/" + name + "-" + writes);
            } catch (KeeperException.NodeExistsException e) {
                // An earlier try of this write was committed.
            }
            longestGapNs = Math.max(longestGapNs, System.nanoTime() - start);
            writes++;
        }

        void hold(InterProcessMutex shared) throws Exception {
            shared.acquire();
            overlaps.addAndGet(inside.getAndIncrement());
            client.checkExists().forPath("/shared");
            inside.decrementAndGet();
            shared.release();
            holds++;
        }

        String finish() throws Exception {
            done = true;
            for (Thread thread : threads) {
                thread.join();
            }
            long now = client.getZookeeperClient().getZooKeeper().getSessionId();
            String node = "/held/" + name + "/" + held.getParticipantNodes().iterator().next().replaceAll(".*/", "");
            boolean kept = now == session && client.checkExists().forPath(node).getEphemeralOwner() == session;
            client.close();
            return String.format("{\"name\": \"%s\", \"writes\": %d, \"pause\": %s, \"kept\": %b, \"faults\": %d}",
                                 name, writes, longestGapNs / 1e9, kept, failures + overlaps.get());
        }
    }

    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        List<Side> sides = new ArrayList<>();
        for (String line; (line = input.readLine()) != null;) {
            String[] words = line.split(" ");
            List<String> answers = new ArrayList<>();
            if (words[0].equals("start")) {
                sides.add(new Side(words[1], words[2]));
            }
            for (Side side : sides) {
                side.longestGapNs = words[0].equals("mark") ? 0 : side.longestGapNs;
                answers.add(words[0].equals("finish") ? side.finish() : "[" + side.writes + ", " + side.holds + "]");
            }
            if (words[0].equals("finish")) {
                sides.clear();
            }
            System.out.println(answers);
        }
        System.exit(0);
    }
}
