// A correct client on nothing but grpc-go and stock generated stubs. docs/other-languages.md has its rules, and says how
// to build it.
//
// It broadcasts each line of standard input as the holder of the election "stock", and then prints every message.
package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"io"
	"log"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "example.com/app/epochcast/v1"
)

const patience = 5 * time.Second

// Go's own monotonic clock stands still while the machine is suspended.
func now() uint64 {
	var t unix.Timespec
	check(unix.ClockGettime(unix.CLOCK_BOOTTIME, &t))
	return uint64(t.Nano())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

type client struct {
	endpoints []string
	conn      *grpc.ClientConn
}

// retry runs attempt on one node after another, until one does not fail it. Its context ends once the node has been
// silent for too long, so an attempt that streams resets the timer at each response. That needs no pings.
func (c *client) retry(attempt func(ctx context.Context, silence *time.Timer) error) error {
	for {
		if c.conn == nil {
			conn, err := grpc.Dial(c.endpoints[0], grpc.WithInsecure())
			if err != nil {
				return err
			}
			c.conn = conn
		}
		ctx, cancel := context.WithCancel(context.Background())
		err := attempt(ctx, time.AfterFunc(patience, cancel))
		switch status.Code(err) {
		case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled, codes.Internal, codes.Unknown:
			c.conn.Close()
			c.conn, c.endpoints = nil, append(c.endpoints[1:], c.endpoints[0])
			time.Sleep(100 * time.Millisecond)
		default:
			return err
		}
	}
}

func (c *client) broadcast(payload []byte, fence string) error {
	key := make([]byte, 16)
	if _, err := rand.Read(key); err != nil {
		return err
	}
	// The key makes all attempts one message. With Ordered, it follows all that this client has sent or read.
	request := &pb.BroadcastRequest{Payload: payload, Key: hex.EncodeToString(key), Ordered: true, Fence: fence}
	return c.retry(func(ctx context.Context, _ *time.Timer) error {
		_, err := pb.NewBroadcastServiceClient(c.conn).Broadcast(ctx, request)
		return err
	})
}

func (c *client) read(cursor string, handle func(payload []byte)) error {
	return c.retry(func(ctx context.Context, silence *time.Timer) error {
		stream, err := pb.NewBroadcastServiceClient(c.conn).Subscribe(ctx, &pb.SubscribeRequest{From: cursor, NoFollow: true})
		for err == nil {
			var response *pb.SubscribeResponse
			if response, err = stream.Recv(); err == nil {
				silence.Stop()
				for _, message := range response.Delivers {
					handle(message.Payload)
				}
				cursor = response.Cursor // It resumes on any node, with no gap and no repeat.
				silence.Reset(patience)
			}
		}
		if err == io.EOF {
			return nil
		}
		return err
	})
}

func (c *client) raiseFence(election string, token uint64) (fence string, err error) {
	err = c.retry(func(ctx context.Context, _ *time.Timer) error {
		response, err := pb.NewBroadcastServiceClient(c.conn).RaiseFence(ctx, &pb.RaiseFenceRequest{Election: election, Token: token})
		fence = response.GetFence()
		return err
	})
	return fence, err
}

// One candidacy through one node, for at most one lease.
type campaign struct {
	stream  pb.EpochService_CampaignClient
	silence *time.Timer
	renewal *time.Timer
	ended   chan struct{}
	sending sync.Mutex

	mutex      sync.Mutex
	token      uint64
	validUntil uint64
}

// campaign returns once elected.
func (c *client) campaign(election string) (k *campaign, err error) {
	join := &pb.CampaignRequest_Join{Election: election, Ttl: durationpb.New(2 * time.Second)}
	err = c.retry(func(ctx context.Context, silence *time.Timer) error {
		stream, err := pb.NewEpochServiceClient(c.conn).Campaign(ctx)
		if err != nil {
			return err
		}
		k = &campaign{stream: stream, silence: silence, ended: make(chan struct{})}
		k.renewal = time.AfterFunc(patience, k.keepAlive)
		k.send(&pb.CampaignRequest{Request: &pb.CampaignRequest_Join_{Join: join}})
		for k.token == 0 && err == nil {
			err = k.hear()
		}
		return err
	})
	if err == nil {
		go func() {
			for k.hear() == nil { // After an error, the last grant runs out by itself.
			}
			close(k.ended)
		}()
	}
	return k, err
}

func (k *campaign) valid() bool {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	return now() < k.validUntil
}

func (k *campaign) resign() {
	k.send(&pb.CampaignRequest{Request: &pb.CampaignRequest_Resign_{Resign: &pb.CampaignRequest_Resign{}}})
	<-k.ended
}

func (k *campaign) keepAlive() {
	k.send(&pb.CampaignRequest{Request: &pb.CampaignRequest_KeepAlive_{KeepAlive: &pb.CampaignRequest_KeepAlive{}}})
}

func (k *campaign) send(request *pb.CampaignRequest) {
	k.sending.Lock()
	defer k.sending.Unlock()
	request.SentAt = now()
	_ = k.stream.Send(request) // Recv reports a failure.
}

func (k *campaign) hear() error {
	response, err := k.stream.Recv()
	if err != nil {
		return err
	}
	k.silence.Reset(patience)
	if response.GetPrompt() != nil {
		k.renewal.Reset(0)
	} else if response.RenewEvery != nil {
		k.renewal.Reset(response.RenewEvery.AsDuration())
	}
	k.mutex.Lock()
	defer k.mutex.Unlock()
	grant := response.GetGrant()
	if response.GetLost() != nil {
		k.validUntil = 0
	} else if grant != nil && (k.token == 0 || grant.Ts == k.token && now() < k.validUntil) {
		// A lease that has run out stays so, whatever comes later.
		k.token, k.validUntil = grant.Ts, grant.SentAt+uint64(grant.ValidFor.AsDuration())
	}
	return nil
}

func main() {
	c := &client{endpoints: os.Args[1:]}
	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(nil, 4<<20)
	for more := lines.Scan(); more; {
		k, err := c.campaign("stock")
		check(err)
		fence, err := c.raiseFence("stock", k.token)
		for more && err == nil && k.valid() {
			if err = c.broadcast(lines.Bytes(), fence); err == nil {
				more = lines.Scan()
			}
		}
		k.resign()
		if status.Code(err) != codes.Aborted { // Deposed. Nobody got the line, so it waits for the next term.
			check(err)
		}
	}
	check(lines.Err())
	check(c.read("start", func(payload []byte) { fmt.Printf("%s\n", payload) }))
}
