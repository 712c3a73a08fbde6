package certs

import (
	"crypto/tls"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

// watchedPair is one of the user's certificates, kept in step with its files.
type watchedPair struct {
	Pair
	cert atomic.Pointer[tls.Certificate]
	// problem is why the files are not what is being served.
	problem problem
	// loaded is how the files looked just before they were last read with
	// success. After openPair, only the watcher touches it.
	loaded [2]os.FileInfo
}

func openPair(p Pair) (*watchedPair, error) {
	w := &watchedPair{Pair: p, loaded: p.stat()}
	cert, err := p.Load()
	if err != nil {
		return nil, err
	}
	w.cert.Store(cert)
	return w, nil
}

// stat follows links, which are what certbot replaces. A file that cannot be
// seen is nil, and left for Load to explain.
func (p Pair) stat() (files [2]os.FileInfo) {
	files[0], _ = os.Stat(p.Cert)
	files[1], _ = os.Stat(p.Key)
	return files
}

// refresh takes up the files if they have changed and are fit to serve. Unfit
// ones are tried again each time, since a mended permission changes no date.
func (w *watchedPair) refresh(now time.Time, log *zap.Logger) {
	files := w.stat()
	if unchanged(files[0], w.loaded[0]) && unchanged(files[1], w.loaded[1]) {
		w.problem.set(nil)
		return
	}
	cert, err := w.Load()
	if err == nil && validity(w.cert.Load(), now) == nil {
		err = validity(cert, now)
	}
	if w.problem.set(err) && err != nil {
		log.Warn("keeping the old certificate", zap.String("file", w.Cert), zap.Error(err))
	}
	if err != nil {
		return
	}
	w.loaded = files
	w.cert.Store(cert)
	log.Info("certificate replaced", zap.String("file", w.Cert), zap.Time("expires", cert.Leaf.NotAfter))
}

func unchanged(a, b os.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

// validity returns nil if now is within the certificate's dates.
func validity(cert *tls.Certificate, now time.Time) error {
	switch leaf := cert.Leaf; {
	case now.After(leaf.NotAfter):
		return fmt.Errorf("the certificate expired on %s", leaf.NotAfter.Format(time.RFC3339))
	case now.Before(leaf.NotBefore):
		return fmt.Errorf("the certificate is not valid until %s", leaf.NotBefore.Format(time.RFC3339))
	}
	return nil
}

// choosePair returns the first certificate that has the name asked for and a
// key that the client can use. Failing that it settles for the key alone, and
// leaves the verdict to the client.
func choosePair(pairs []*watchedPair, hello *tls.ClientHelloInfo) *tls.Certificate {
	if len(pairs) > 1 {
		nameless := *hello
		nameless.ServerName = ""
		for _, wish := range []*tls.ClientHelloInfo{hello, &nameless} {
			for _, pair := range pairs {
				if cert := pair.cert.Load(); wish.SupportsCertificate(cert) == nil {
					return cert
				}
			}
		}
	}
	return pairs[0].cert.Load()
}
