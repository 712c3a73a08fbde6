package daemon

import (
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/hlb/hlb/internal/accesslog"
	"github.com/hlb/hlb/internal/certs"
	"github.com/hlb/hlb/internal/config"
	"github.com/hlb/hlb/internal/traffic"
	"github.com/hlb/hlb/pool"
	"github.com/hlb/hlb/proxy"
)

// Check finds what a start would refuse, short of binding, writing or
// contacting anything.
func Check(cfg *config.Config) (warnings []string, err error) {
	pools := pool.NewSet(pool.Options{})
	defer pools.Close()
	manager := certs.NewManager("", zap.NewNop())

	poolPlan, errPools := pools.Prepare(cfg.Pools)
	certPlan, errCerts := manager.Prepare(cfg.Certs)
	if err := errors.Join(errPools, errCerts); err != nil {
		return cfg.Warnings, err
	}
	certWarnings, errCerts := certs.Check(cfg.Certs, time.Now())
	_, err = proxy.Compile(cfg.Proxy, proxy.Env{
		Pool:      poolPlan.Pool,
		TLS:       certPlan.TLS,
		Challenge: manager.Challenge,
		AccessLog: func(string) *accesslog.Log { return nil },
		Meter:     new(traffic.Meters).Meter,
		Secret:    []byte("nothing is signed"),
	})
	return slices.Concat(cfg.Warnings, certWarnings), errors.Join(errCerts, err)
}
