package sock

// readAhead reads for the connections of a round that wait to, all in one
// system call. It is the counterpart of the outbox.
func (p *socketPoller) readAhead() {
	reads := p.reads[:0]
	for i := range p.round {
		if r := &p.round[i]; r.what&^writable == readable && r.conn.lendReader() {
			r.conn.input.borrowed = takeSmallBuffer()
			reads = append(reads, transfer{conn: r.conn, bytes: r.conn.input.space()})
			r.what &^= readable
		}
	}
	p.ring.perform(receiving, reads)
	for i := range reads {
		reads[i].conn.returnReader(&reads[i])
	}
	clear(reads)
	p.reads = reads
}

// lendReader reports whether the poller may use the reader's state. The wait
// then lasts until returnReader, whatever happens.
func (c *Conn) lendReader() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reads.lent = c.reads.pending && c.large == 0
	return c.reads.lent
}

func (c *Conn) returnReader(read *transfer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.settle(read)
	c.reads.lent = false
	c.endLocked(&c.reads)
}
