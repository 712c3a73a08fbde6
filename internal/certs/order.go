package certs

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"time"

	"github.com/caddyserver/certmagic"
	"go.uber.org/zap"
)

const (
	// firstRedial and lastRedial bound the doubling pause between attempts to
	// reach a CA. After the last, certmagic's own schedule takes over.
	firstRedial, lastRedial = 500 * time.Millisecond, 32 * time.Second
	// retryAbandoned is the pause after a failure that certmagic does not retry.
	retryAbandoned = 10 * time.Minute
)

// order is the standing wish for one name to have a certificate.
type order struct {
	name string
	// standIn came from the CA that was configured before.
	standIn *tls.Certificate
	problem problem
	stop    func()
}

// start loads the stored certificate before it returns, so that the very first
// handshake finds it, and gets a new one in the background if need be. Later
// renewals are the cache's.
func (a *authority) start(o *order) {
	stored, loadErr := a.config.CacheManagedCertificate(context.Background(), o.name)
	o.stop = spawn(func(ctx context.Context) {
		if loadErr == nil && !stored.NeedsRenewal(a.config) {
			return
		}
		damaged := loadErr != nil && !errors.Is(loadErr, fs.ErrNotExist)
		if damaged {
			o.problem.set(fmt.Errorf("the stored certificate is unusable: %w", loadErr))
		}
		for {
			err := a.replace(ctx, o.name, stored, damaged)
			if ctx.Err() != nil {
				return
			}
			if o.problem.set(err); err == nil {
				return
			}
			a.log.Error("no certificate", zap.String("name", o.name), zap.Error(err))
			if !pause(ctx, retryAbandoned) {
				return
			}
		}
	})
}

// replace puts a new certificate in the place of old, which may be empty.
// Despite their names, certmagic's Async calls return only once they are done;
// they differ in retrying, and in never asking questions on the terminal.
func (a *authority) replace(ctx context.Context, name string, old certmagic.Certificate, force bool) error {
	// With nothing in storage, renewing is obtaining.
	if err := a.config.RenewCertAsync(ctx, name, force); err != nil {
		return err
	}
	fresh, err := a.config.CacheManagedCertificate(ctx, name)
	if err == nil && !old.Empty() && old.Hash() != fresh.Hash() {
		a.cache.Remove([]string{old.Hash()})
	}
	return err
}

// issuer is the one way to the CA, for first orders and renewals alike.
// Being no *ACMEIssuer, it also keeps certmagic from naming the certificate that
// a renewal replaces. The cache would do so on every attempt, and a CA refuses
// that once the account has changed.
type issuer struct {
	*certmagic.ACMEIssuer
	authority *authority
}

// Issue orders a certificate for a configured name, and records the outcome.
// certmagic waits minutes after any failure, to respect the CA's rate limits.
// A CA that was never reached has counted nothing, so it is tried again sooner.
func (i issuer) Issue(ctx context.Context, csr *x509.CertificateRequest) (*certmagic.IssuedCertificate, error) {
	name := csr.DNSNames[0]
	for wait := firstRedial; ; wait *= 2 {
		o := i.authority.order(name)
		if o == nil {
			return nil, certmagic.ErrNoRetry{Err: fmt.Errorf("%s is no longer configured", name)}
		}
		issued, err := i.ACMEIssuer.Issue(ctx, csr)
		o.problem.set(err)
		if err == nil {
			i.authority.log.Info("certificate issued", zap.String("name", name), zap.String("ca", i.CA))
		}
		if _, unreachable := errors.AsType[*url.Error](err); !unreachable || wait > lastRedial || !pause(ctx, wait) {
			return issued, err
		}
	}
}

// pause waits for d, and reports false if ctx ended first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
