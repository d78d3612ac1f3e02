// A mutex that takes turns on Paddock, and waits as Curator does on Apache ZooKeeper. It is not re-entrant.
//
//	hold, err := Acquire(ctx, conn, "/locks/stock", zk.WorldACL(zk.PermAll))
//	if err != nil {
//		return err
//	}
//	defer hold.Release()
//	store.Write(hold.Token, ...)
//	return hold.Guarded(&zk.SetDataRequest{Path: "/stock", Data: data, Version: -1})
//
// The import below is the one that Debian packages. Its successor, github.com/go-zookeeper/zk, works as well.
package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/samuel/go-zookeeper/zk"
)

// Hold is one holding of a lock.
type Hold struct {
	// Token is the fencing token. Send it with each write to another store, which must refuse one below its highest.
	Token int64
	conn  *zk.Conn
	guard string // what a guarded write checks, and a release deletes
}

// Acquire waits for the lock until ctx is done. Like Release, it first waits for a lost connection to be back.
func Acquire(ctx context.Context, conn *zk.Conn, lock string, acl []zk.ACL) (*Hold, error) {
	for {
		ticket, err := createTicket(conn, lock, acl)
		if err != nil {
			return nil, err
		}
		hold := &Hold{conn: conn, guard: ticket}
		if err = hold.wait(ctx, ticket); err == nil {
			return hold, nil
		} else if err == zk.ErrClosing { // A closed Conn would never answer a release.
			return nil, err
		} else if err != zk.ErrNoNode { // That one means that the ticket is gone, as after a lost session.
			_ = hold.Release()
			return nil, err
		}
	}
}

// Guarded commits the requests of a Multi, or gives zk.ErrNoNode and writes nothing if the lock is no longer held.
func (h *Hold) Guarded(requests ...interface{}) error {
	check := &zk.CheckVersionRequest{Path: h.guard, Version: -1}
	_, err := h.conn.Multi(append([]interface{}{check}, requests...)...)
	return err
}

// Release must come after all work under the lock has stopped: the next holder may start before it returns.
func (h *Hold) Release() error {
	if err := retry(func() error { return h.conn.Delete(h.guard, -1) }); err != zk.ErrNoNode {
		return err
	}
	return nil
}

// retry calls again through lost connections and sessions. The Conn sets the pace, as it reconnects.
func retry(call func() error) error {
	for {
		err := call()
		var broken *net.OpError
		if err != zk.ErrConnectionClosed && err != zk.ErrNoServer && err != zk.ErrSessionExpired &&
			err != zk.ErrSessionMoved && !errors.As(err, &broken) {
			return err
		}
	}
}

func createTicket(conn *zk.Conn, lock string, acl []zk.ACL) (ticket string, err error) {
	id := make([]byte, 16)
	if _, err := rand.Read(id); err != nil {
		return "", err
	}
	// As Curator's, whose mutex then waits for it.
	prefix := fmt.Sprintf("_c_%x-%x-%x-%x-%x-lock-", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
	sent := false
	err = retry(func() (err error) {
		if sent { // The reply was lost, but the node may be there.
			if ticket, err = findTicket(conn, lock, prefix); ticket != "" || (err != nil && err != zk.ErrNoNode) {
				return err
			}
		}
		sent = true
		ticket, err = create(conn, path.Join(lock, prefix), zk.FlagEphemeral|zk.FlagSequence, acl)
		return err
	})
	return ticket, err
}

func findTicket(conn *zk.Conn, lock, prefix string) (string, error) {
	if _, err := conn.Sync(lock); err != nil {
		return "", err
	}
	names, _, err := conn.Children(lock)
	for _, name := range names {
		if strings.HasPrefix(name, prefix) {
			return path.Join(lock, name), nil
		}
	}
	return "", err
}

// create also makes missing parents, and again if one was an empty container that the server removed meanwhile.
func create(conn *zk.Conn, node string, flags int32, acl []zk.ACL) (string, error) {
	for {
		made, err := conn.Create(node, []byte{}, flags, acl)
		if err != zk.ErrNoNode {
			return made, err
		}
		if _, err := create(conn, path.Dir(node), 0, acl); err != nil && err != zk.ErrNodeExists {
			return "", err
		}
	}
}

func (h *Hold) wait(ctx context.Context, ticket string) error {
	return retry(func() error {
		byTurn, _, err := h.conn.Exists(ticket + "/queued")
		if err != nil {
			return err
		}
		if h.guard = ticket; byTurn {
			h.guard += "/turn"
		}
		for {
			var holds bool
			var moved <-chan zk.Event
			if byTurn {
				holds, _, moved, err = h.conn.ExistsW(h.guard)
			} else {
				holds, moved, err = isFirst(h.conn, ticket)
			}
			if err != nil {
				return err
			}
			// Unlike a watch on the turn, this one also tells of a deletion while the connection was down.
			_, stat, gone, err := h.conn.GetW(ticket)
			if err != nil {
				return err
			}
			if h.Token = stat.Czxid; holds {
				return nil
			}
			var event zk.Event
			select {
			case event = <-moved:
			case event = <-gone:
			case <-ctx.Done():
				return ctx.Err()
			}
			if event.Err != nil || event.Type == zk.EventNodeCreated { // Only a turn is ever created.
				return event.Err
			}
		}
	})
}

var sequence = regexp.MustCompile(`[0-9]{10}$`)

// isFirst is Curator's way. If the ticket is not the first, it watches the one before.
func isFirst(conn *zk.Conn, ticket string) (bool, <-chan zk.Event, error) {
	for {
		names, _, err := conn.Children(path.Dir(ticket))
		if err != nil {
			return false, nil, err
		}
		own, before, highest := sequence.FindString(ticket), "", ""
		for _, name := range names {
			if number := sequence.FindString(name); highest < number && number < own {
				before, highest = name, number
			}
		}
		if before == "" {
			return true, nil, nil
		}
		if _, _, moved, err := conn.GetW(path.Join(path.Dir(ticket), before)); err != zk.ErrNoNode {
			return false, moved, err
		}
	}
}

// main takes a connect string, and obeys lines of "acquire PATH SECONDS", "write PATH TEXT" and "release".
func main() {
	conn, _, err := zk.Connect(strings.Split(os.Args[1], ","), 30*time.Second, zk.WithLogInfo(false))
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	var hold *Hold
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		var answer string
		switch words := strings.Fields(input.Text()); words[0] {
		case "acquire":
			patience, _ := time.ParseDuration(words[2] + "s")
			ctx, cancel := context.WithTimeout(context.Background(), patience)
			if hold, err = Acquire(ctx, conn, words[1], zk.WorldACL(zk.PermAll)); err == nil {
				answer = fmt.Sprint("token ", hold.Token)
			}
			cancel()
		case "write":
			answer, err = "written", hold.Guarded(&zk.SetDataRequest{Path: words[1], Data: []byte(words[2]), Version: -1})
		default:
			answer, err = "released", hold.Release()
		}
		switch err {
		case nil:
			fmt.Println(answer)
		case context.DeadlineExceeded:
			fmt.Println("timeout")
		case zk.ErrNoNode:
			fmt.Println("refused")
		default:
			log.Fatal(err)
		}
	}
}
