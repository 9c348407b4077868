package heal

import (
	"context"
	"errors"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/hookwheel/hookwheel/bench/gateway"
)

// killedFor is twice the time in which acceptance must resume, so that a killed leader's own return cannot meet that target.
const killedFor = 2 * resumeWithin

// Away is the catch-up of a node that was down for a while.
type Away struct {
	StoreBytes  uint64  `json:"store_bytes"`
	AwaySeconds float64 `json:"away_seconds"`
	// MissedBytes of log were applied by a peer during the absence, and LiveBytes during the catch-up.
	MissedBytes   float64 `json:"missed_bytes"`
	LiveBytes     float64 `json:"live_bytes"`
	ReceivedBytes float64 `json:"received_bytes"`
	// During lasts from the node's start until it is level.
	Before Window `json:"before"`
	During Window `json:"during"`
}

func (g *rig) away(ctx context.Context) (*Away, error) {
	before, err := g.baseline(ctx, phaseAway)
	if err != nil {
		return nil, err
	}
	r, err := g.takeDown(ctx, false)
	if err != nil {
		return nil, err
	}
	atKill, err := scrape(ctx, r.peer, appliedBytes)
	if err != nil {
		return nil, err
	}
	if err := r.stayAway(ctx, g.Away); err != nil {
		return nil, err
	}
	atReturn, err := scrape(ctx, r.peer, appliedBytes)
	if err := errors.Join(err, r.bringBack()); err != nil {
		return nil, err
	}
	if err := r.follow(ctx, r.progress.done); err != nil {
		return nil, err
	}
	level := g.trial.Now()
	atLevel, appliedErr := scrape(ctx, r.peer, appliedBytes)
	received, receivedErr := scrape(ctx, r.node, receivedBytes)
	during, err := g.window(ctx, r.returned, level)
	if err := errors.Join(appliedErr, receivedErr, err); err != nil {
		return nil, err
	}
	a := &Away{
		StoreBytes: r.storeBytes, AwaySeconds: (r.returned - r.killed).Seconds(), Before: before, During: during,
		MissedBytes: atReturn.sum() - atKill.sum(), LiveBytes: atLevel.sum() - atReturn.sum(), ReceivedBytes: received.sum(),
	}
	g.session.Logf("away: %s", a)
	return a, nil
}

// Wipe is the refill of a node that lost its directory.
type Wipe struct {
	// Refill has the size of the files that the node lost, and the time from its start until it was level.
	Refill    Copy `json:"refill"`
	PlainCopy Copy `json:"plain_copy"`
	// The peak resident memory during the refill: of the node, and of the larger of its peers.
	NodeRSSBytes uint64 `json:"node_peak_rss_bytes"`
	PeerRSSBytes uint64 `json:"peer_peak_rss_bytes"`
	Before       Window `json:"before"`
	During       Window `json:"during"`
}

func (g *rig) wipe(ctx context.Context) (*Wipe, error) {
	before, err := g.baseline(ctx, phaseWipe)
	if err != nil {
		return nil, err
	}
	r, err := g.takeDown(ctx, true)
	if err != nil {
		return nil, err
	}
	if err := r.bringBack(); err != nil {
		return nil, err
	}
	if err := r.follow(ctx, r.progress.done); err != nil {
		return nil, err
	}
	w := &Wipe{NodeRSSBytes: r.nodeRSS, PeerRSSBytes: r.peerRSS, Before: before}
	if w.During, err = g.window(ctx, r.returned, g.trial.Now()); err != nil {
		return nil, err
	}
	w.Refill = Copy{Bytes: r.storeBytes, Seconds: w.During.Seconds}
	paths, bytes, err := storeFiles(r.peer.DataDir)
	if err != nil {
		return nil, err
	}
	g.session.Logf("wipe: a plain copy of %s", humanize.IBytes(bytes))
	if w.PlainCopy, err = plainCopy(ctx, paths, g.session.Dir); err != nil {
		return nil, err
	}
	g.session.Logf("wipe: %s", w)
	return w, nil
}

// Interruption is a catch-up or a refill during which a leader was killed.
type Interruption struct {
	Killed string `json:"killed"`
	// Midway is false if the recovery was too quick for the kill to fall within it.
	Midway     bool         `json:"midway"`
	Partitions []Resumption `json:"partitions"`
	// CopiesOver counts the copies begun beyond one a group in a refill, or beyond none in a catch-up.
	CopiesOver float64 `json:"copies_started_over"`
	Before     Window  `json:"before"`
	During     Window  `json:"during"`
}

// Resumption is how one partition came through the kill of a node.
type Resumption struct {
	LostLeader bool `json:"lost_leader"`
	// MajorityHadData is set if the returning node was level, and so made a majority with the third.
	MajorityHadData bool `json:"majority_held_the_data"`
	// Seconds is the time from the kill until a later request was acknowledged.
	Seconds float64 `json:"seconds"`
}

func (g *rig) interrupt(ctx context.Context, wipe bool) (*Interruption, error) {
	phase, copiesDue := phaseAwayKill, 0.0
	if wipe {
		phase, copiesDue = phaseWipeKill, 1
	}
	before, err := g.baseline(ctx, phase)
	if err != nil {
		return nil, err
	}
	r, err := g.takeDown(ctx, wipe)
	if err != nil {
		return nil, err
	}
	if !wipe {
		if err := r.stayAway(ctx, g.ShortAway); err != nil {
			return nil, err
		}
	}
	if err := r.bringBack(); err != nil {
		return nil, err
	}
	p := &r.progress
	if err := r.follow(ctx, func() bool { return p.victim() != "" && (p.midway() || p.done()) }); err != nil {
		return nil, err
	}
	i := &Interruption{Killed: p.victim(), Midway: p.midway(), Before: before}
	for number, group := range p.status.GetPartitions() {
		i.Partitions = append(i.Partitions, Resumption{LostLeader: group.GetLeader() == i.Killed, MajorityHadData: p.levelIn(number)})
	}
	victim, killed := g.cluster.Node(i.Killed), g.trial.Now()
	victim.Kill()
	gone := g.trial.Now()
	if err := errors.Join(gateway.Sleep(ctx, killedFor), victim.Start()); err != nil {
		return nil, err
	}
	p.status = nil // It is now too old to say what a level node has.
	if err := r.follow(ctx, p.done); err != nil {
		return nil, err
	}
	if i.During, err = g.window(ctx, r.returned, g.trial.Now()); err != nil {
		return nil, err
	}
	for number := range i.Partitions {
		accepted, err := g.awaitAcceptance(ctx, number, gone)
		if err != nil {
			return nil, err
		}
		i.Partitions[number].Seconds = (accepted - killed).Seconds()
	}
	copies, err := scrape(ctx, r.node, copiesStarted)
	if err != nil {
		return nil, err
	}
	i.CopiesOver = copies.beyond(copiesDue)
	g.session.Logf("%s: %s", phase, i)
	return i, nil
}

func (g *rig) awaitAcceptance(ctx context.Context, partition int, since time.Duration) (at time.Duration, err error) {
	err = g.until(ctx, func() error {
		var found bool
		if at, found = g.timeline.firstAccepted(partition, since); !found {
			return errors.New("a partition has accepted nothing since the kill")
		}
		return nil
	})
	return at, err
}

// Rolling is a clean restart of each node in turn.
type Rolling struct {
	Before Window `json:"before"`
	During Window `json:"during"`
}

// roll restarts the nodes with a binary, each as soon as the one before is ready.
func (g *rig) roll(ctx context.Context, phase, binary string) (*Rolling, error) {
	before, err := g.baseline(ctx, phase)
	if err != nil {
		return nil, err
	}
	start := g.trial.Now()
	err = g.side.Gracefully(ctx, func() error {
		for _, node := range g.cluster.Nodes {
			if err := node.Switch(ctx, binary); err != nil {
				return err
			}
		}
		if phase == phaseUpgrade {
			if err := g.finishUpgrade(ctx); err != nil {
				return err
			}
		}
		// The last node's first requests belong to the restart too.
		return gateway.Sleep(ctx, warmup)
	})
	if err != nil {
		return nil, err
	}
	during, err := g.window(ctx, start, g.trial.Now())
	if err != nil {
		return nil, err
	}
	rolling := &Rolling{Before: before, During: during}
	g.session.Logf("%s: %s", phase, rolling)
	return rolling, nil
}

// finishUpgrade waits for the new version, and then turns on batches and spread channels.
func (g *rig) finishUpgrade(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := g.cluster.WaitVersion(ctx, gateway.NewVersion); err != nil {
		return err
	}
	if err := g.side.Upgrade(ctx, g.cluster.Nodes[0].Client); err != nil {
		return err
	}
	g.upgraded = true
	if err := g.spreadLate(ctx); err != nil {
		return err
	}
	// The batches need a while to show that they work.
	return gateway.Sleep(ctx, warmup)
}
