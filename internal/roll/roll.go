package roll

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/shell"
)

const (
	pollInterval = 50 * time.Millisecond
	// tidyTimeout bounds the calls that are made even after an interruption.
	tidyTimeout = 10 * time.Second
)

var errLockLost = errors.New("lost the connection to hlb, and with it the roll's lock")

// Step is a part of one node's turn.
type Step string

// The steps, in their order. Wait, Smoke and Enable also follow Rollback.
const (
	Drain    Step = "drain"
	Exec     Step = "exec"
	Wait     Step = "wait"
	Smoke    Step = "smoke"
	Enable   Step = "enable"
	Done     Step = "done"
	Fail     Step = "failed"
	Rollback Step = "rollback"
)

// Progress is where a roll has got to.
type Progress struct {
	Node string
	// Turn counts from 1 to Turns.
	Turn, Turns int
	Step        Step
	Detail      string
	// Draining is set when a Drain step that has begun reports what is left.
	Draining *api.Node
}

// Run rolls the pool. An error means that the roll was refused and nothing was
// touched; a roll that stopped half way says so in its report.
func Run(ctx context.Context, client *api.Client, o Options) (*Report, error) {
	lock, err := takeLock(ctx, client, o)
	if err != nil {
		return nil, err
	}
	defer lock.Release()
	// The plan is made under the lock, when no other roll can change the pool.
	pool, err := client.Pool(ctx, o.Pool)
	if err != nil {
		return nil, err
	}
	report, err := Plan(pool, o)
	if err != nil {
		return nil, err
	}

	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		<-lock.Lost() // closed by Release at the latest
		stop(errLockLost)
	}()

	began := time.Now()
	r := &roller{Options: o, client: client, report: report, alone: len(members(pool)) == 1}
	if err := r.rollAll(ctx); err != nil {
		report.Error, report.Resume = err.Error(), report.firstUnfinished(pool)
	}
	report.Took = api.Seconds(time.Since(began))
	r.noteStates(ctx)
	return report, nil
}

func takeLock(ctx context.Context, client *api.Client, o Options) (*api.RollLock, error) {
	pool, err := client.Pool(ctx, o.Pool)
	if err != nil {
		return nil, err
	}
	options := api.RollOptions{Holder: fmt.Sprintf("process %d", os.Getpid())}
	if len(members(pool)) == 1 {
		// Long enough for every step and a rollback. The hold ends with the lock.
		const steps = 8
		options.Hold = min(pool.DrainTimeout.Duration()+steps*o.stepTimeout(), api.MaxDuration)
	}
	return client.LockRoll(ctx, o.Pool, options)
}

// firstUnfinished goes by the file's order, as Options.From does.
func (r *Report) firstUnfinished(pool *api.Pool) string {
	for _, member := range pool.Nodes {
		if slices.ContainsFunc(r.Nodes, func(n Node) bool {
			return n.Name == member.Name && n.Outcome != Rolled && n.Outcome != Skipped
		}) {
			return member.Name
		}
	}
	return ""
}

type roller struct {
	Options
	client *api.Client
	report *Report
	// alone marks a pool of one, the only kind that a roll may leave empty.
	alone bool
	at    Progress
}

func (r *roller) rollAll(ctx context.Context) error {
	r.at.Turns = r.report.Count(Pending)
	for i := range r.report.Nodes {
		node := &r.report.Nodes[i]
		if node.Outcome != Pending {
			continue
		}
		r.at.Turn++
		r.at.Node = node.Name
		if err := r.roll(ctx, node); err != nil {
			return fmt.Errorf("stopped at %s: %w", node.Name, explain(ctx, err))
		}
	}
	return nil
}

// explain prefers the reason why ctx ended to the error that its end caused.
func explain(ctx context.Context, err error) error { return cmp.Or(context.Cause(ctx), err) }

func (r *roller) roll(ctx context.Context, node *Node) error {
	current, err := r.client.Node(ctx, r.Pool, node.Name)
	if err != nil {
		return err
	}
	if drainedByOperator(current.Node) {
		node.skipDrained()
		return nil
	}
	began := time.Now()
	if err := r.drain(ctx, node); err != nil {
		if current.DrainedBy != author {
			r.undoDrain(ctx, node)
		}
		return err
	}

	node.Outcome = Failed
	if err := r.restart(ctx, node, Exec, node.Exec); err != nil {
		if node.Rollback.Line != "" && ctx.Err() == nil {
			r.step(Fail, err.Error())
			r.rollBack(ctx, node)
		}
		return err
	}
	if err := r.enable(ctx, node); err != nil {
		return err
	}
	node.Outcome = Rolled
	r.step(Done, "back after "+time.Since(began).Round(100*time.Millisecond).String())
	return nil
}

func (r *roller) drain(ctx context.Context, node *Node) error {
	r.step(Drain, "")
	result, err := r.client.Drain(ctx, r.Pool, node.Name, api.DrainOptions{
		Timeout: r.Timeout,
		Force:   r.alone,
		NoCut:   !r.Force,
		By:      author,
		Progress: func(draining api.Node) {
			update := r.at
			update.Draining = &draining
			r.Progress(update)
		},
	})
	switch {
	case api.CodeOf(err) == api.LastNode:
		return errors.New("it is the pool's last ready node; mend or enable another first")
	case err != nil:
		return err
	case result.InFlight > 0:
		return fmt.Errorf("%d still in flight at the drain's deadline; allow longer with --timeout, or cut them with --force",
			result.InFlight)
	}
	r.report.Cut += result.Cut
	return nil
}

// undoDrain puts back a node whose drain did not finish. It was not restarted,
// so it is as fit to serve as it was.
func (r *roller) undoDrain(ctx context.Context, node *Node) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyTimeout)
	defer cancel()
	if _, err := r.endDrain(ctx, node); err != nil {
		node.Detail = "not restarted, but may still be drained: " + err.Error()
	}
}

// restart runs a command, and proves the node while it is still out.
func (r *roller) restart(ctx context.Context, node *Node, step Step, command shell.Command) error {
	if err := r.run(ctx, step, command); err != nil {
		return err
	}
	r.step(Wait, "for its readiness probe to pass")
	if _, err := r.client.Wait(ctx, r.Pool, node.Name, r.stepTimeout()); err != nil {
		return err
	}
	if node.Smoke.Line == "" {
		return nil
	}
	return r.run(ctx, Smoke, node.Smoke)
}

func (r *roller) rollBack(ctx context.Context, node *Node) {
	err := r.restart(ctx, node, Rollback, node.Rollback)
	if err == nil {
		err = r.enable(ctx, node)
	}
	if err != nil {
		node.Detail = "the rollback failed too: " + explain(ctx, err).Error()
		return
	}
	node.Outcome = RolledBack
}

func (r *roller) run(ctx context.Context, step Step, command shell.Command) error {
	r.step(step, command.Line)
	if err := r.Run.Within(ctx, r.stepTimeout(), command); err != nil {
		return fmt.Errorf("the --%s command failed: %w", step, err)
	}
	return nil
}

// enable returns once the node is fit to take over from the next one.
func (r *roller) enable(ctx context.Context, node *Node) error {
	r.step(Enable, "")
	deadline := time.Now().Add(r.stepTimeout())
	current, err := r.endDrain(ctx, node)
	for err == nil && !fit(current.Node) {
		if drainedByOperator(current.Node) {
			node.Detail = "left out, since the operator drained it meanwhile"
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("it was enabled, but is %s: %s", current.State, current.Reason)
		}
		time.Sleep(pollInterval)
		current, err = r.client.Node(ctx, r.Pool, node.Name)
	}
	return err
}

// fit covers a backup node, which is ready but does not serve.
func fit(node api.Node) bool {
	return node.Serving || node.State == api.Ready || node.State == api.Degraded
}

// endDrain enables the node, unless the drain is no longer the roll's own.
func (r *roller) endDrain(ctx context.Context, node *Node) (*api.NodeDetail, error) {
	current, err := r.client.Node(ctx, r.Pool, node.Name)
	if err != nil || current.DrainedBy != author {
		return current, err
	}
	return r.client.Enable(ctx, r.Pool, node.Name)
}

func (r *roller) step(step Step, detail string) {
	r.at.Step, r.at.Detail = step, detail
	r.Progress(r.at)
}

func (r *roller) noteStates(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyTimeout)
	defer cancel()
	states := map[string]api.State{}
	if pool, err := r.client.Pool(ctx, r.Pool); err == nil {
		for _, node := range pool.Nodes {
			states[node.Name] = node.State
		}
	}
	for i, node := range r.report.Nodes {
		r.report.Nodes[i].State = states[node.Name]
	}
}
