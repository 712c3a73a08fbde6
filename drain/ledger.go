package drain

// Entry is one piece of work's place in a Ledger. It is meant to be embedded
// and reused, so that tracking work allocates nothing.
type Entry struct {
	work       Work
	list       *list
	prev, next *Entry
	abandoned  bool
}

// Ledger is the work in flight on one node. Its owner does the locking. The
// zero value is empty; one in use must not be copied.
type Ledger struct {
	requests list
	streams  list
	moved    list // streams that were told to move
}

// Add enters a request.
func (l *Ledger) Add(e *Entry, work Work) {
	*e = Entry{work: work}
	l.requests.push(e)
}

// MarkStream records that a request has become a stream.
func (l *Ledger) MarkStream(e *Entry) {
	if e.list == &l.requests {
		l.requests.remove(e)
		l.streams.push(e)
	}
}

// Remove takes finished work out. It is not interrupted afterwards.
func (l *Ledger) Remove(e *Entry) {
	e.list.remove(e)
	e.work = nil
}

// Requests counts the work that is not a stream.
func (l *Ledger) Requests() int { return l.requests.len }

// Streams counts the streams.
func (l *Ledger) Streams() int { return l.streams.len + l.moved.len }

// Len counts all work.
func (l *Ledger) Len() int { return l.Requests() + l.Streams() }

// Abandon signals each request that has not had that signal yet.
func (l *Ledger) Abandon() {
	for e := l.requests.first; e != nil; e = e.next {
		if !e.abandoned {
			e.abandoned = true
			e.work.Interrupt(Abandon)
		}
	}
}

// move signals the n oldest streams that have not had that signal yet.
func (l *Ledger) move(n int) {
	for range n {
		e := l.streams.first
		l.streams.remove(e)
		l.moved.push(e)
		e.work.Interrupt(Move)
	}
}

func (l *Ledger) cut() {
	for _, list := range []*list{&l.requests, &l.streams, &l.moved} {
		for e := list.first; e != nil; e = e.next {
			e.work.Interrupt(Cut)
		}
	}
}

// list is intrusive, which container/list is not.
type list struct {
	first, last *Entry
	len         int
}

func (l *list) push(e *Entry) {
	e.list, e.prev = l, l.last
	if l.last == nil {
		l.first = e
	} else {
		l.last.next = e
	}
	l.last = e
	l.len++
}

func (l *list) remove(e *Entry) {
	if e.prev == nil {
		l.first = e.next
	} else {
		e.prev.next = e.next
	}
	if e.next == nil {
		l.last = e.prev
	} else {
		e.next.prev = e.prev
	}
	e.list, e.prev, e.next = nil, nil, nil
	l.len--
}
