package worker

import "fmt"

// Pause makes this worker start no calls for a route until [Worker.Resume].
// Running calls finish, and the worker keeps its partitions and commits on.
// Like the other controls it may be called at any time, from any goroutine, and
// does not outlast the worker.
func (w *Worker) Pause(topic string) error { return w.setPaused(topic, true) }

// Resume undoes [Worker.Pause].
func (w *Worker) Resume(topic string) error { return w.setPaused(topic, false) }

func (w *Worker) setPaused(topic string, paused bool) error {
	r, err := w.route(topic)
	if err != nil {
		return err
	}
	r.paused.Store(paused)
	r.wake()
	return nil
}

// SetConcurrency changes a route's [Route.Concurrency] or, if it shares
// that, [Config.SharedConcurrency]. Running calls are left to finish.
func (w *Worker) SetConcurrency(topic string, n int) error {
	r, err := w.route(topic)
	if err != nil {
		return err
	}
	if least := one(r.shares(&w.cfg)); n < least {
		return fmt.Errorf("a concurrency of %d for topic %q: use %d or more", n, topic, least)
	}
	r.pool.setLimit(n)
	for _, sharing := range w.routes {
		if sharing.pool == r.pool {
			sharing.wake()
		}
	}
	return nil
}

func (w *Worker) route(topic string) (*route, error) {
	for _, r := range w.routes {
		if r.Topic == topic {
			return r, nil
		}
	}
	return nil, fmt.Errorf("the worker has no route for topic %q: name one of Config.Routes", topic)
}
