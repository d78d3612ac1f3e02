import static java.util.concurrent.TimeUnit.SECONDS;

import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessLock;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.retry.RetryUntilElapsed;

/** What a user of InterProcessMutex relies on, checked on it and on examples/TurnLock.java alike. Run it with -ea. */
public final class TurnLockChecks {
    static final String PATH = "/locks/stock";
    static CuratorFramework client;

    /** Takes a connect string and a namespace. */
    public static void main(String[] args) throws Exception {
        client = CuratorFrameworkFactory.builder().connectString(args[0]).namespace(args[1])
                .retryPolicy(new RetryUntilElapsed(60_000, 50)).build();
        client.start();
        TurnLock ours = new TurnLock(client, PATH);
        InterProcessLock theirs = new InterProcessMutex(client, PATH);
        check(ours, theirs);
        check(theirs, ours);
        ours.acquire();
        client.transaction().forOperations(ours.guard(), client.transactionOp().create().forPath("/written"));
        client.close();
    }

    static void check(InterProcessLock lock, InterProcessLock rival) throws Exception {
        lock.acquire();
        assert lock.acquire(0, SECONDS) : "re-entry";
        lock.release();
        assert lock.isAcquiredInThisProcess() && !rival.acquire(0, SECONDS) : "the first release of two";
        assert !new Other(() -> lock.acquire(-1, SECONDS)).get() : "another thread";
        assert new Other(() -> release(lock)).failure() instanceof IllegalMonitorStateException;
        awaitTickets(1);

        Other interrupted = new Other(() -> lock.acquire(Long.MAX_VALUE, SECONDS));
        awaitTickets(2);
        interrupted.thread.interrupt();
        assert interrupted.failure() instanceof InterruptedException;
        awaitTickets(1);

        Other next = new Other(() -> rival.acquire(60, SECONDS) && release(rival));
        awaitTickets(2);
        Thread.currentThread().interrupt();
        try {
            lock.release();
        } catch (InterruptedException expected) {
            // The lock must pass all the same.
        }
        Thread.interrupted();
        assert next.get() && !lock.isAcquiredInThisProcess();
    }

    static boolean release(InterProcessLock lock) throws Exception {
        lock.release();
        return true;
    }

    static void awaitTickets(int count) throws Exception {
        long start = System.nanoTime();
        while (client.getChildren().forPath(PATH).size() != count) {
            assert System.nanoTime() - start < SECONDS.toNanos(60) : "waited in vain for " + count + " tickets";
        }
    }

    static final class Other extends FutureTask<Boolean> {
        final Thread thread = new Thread(this);

        Other(Callable<Boolean> work) {
            super(work);
            thread.setDaemon(true);
            thread.start();
        }

        Throwable failure() throws InterruptedException {
            try {
                get();
                return null;
            } catch (ExecutionException failed) {
                return failed.getCause();
            }
        }
    }
}
