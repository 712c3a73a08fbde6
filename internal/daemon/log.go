package daemon

import (
	"fmt"
	"os"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/term"

	"github.com/hlb/hlb/internal/accesslog"
)

// logs is the daemon's own log.
type logs struct {
	log   *zap.Logger
	level zap.AtomicLevel
	// sink is nil if the logger is the caller's.
	sink *accesslog.Sink
}

// openLog writes text to a terminal and JSON to anything else. A standard error
// that nobody reads loses lines, and never blocks the daemon.
func (l *logs) openLog(given *zap.Logger) (err error) {
	l.log, l.level = given, zap.NewAtomicLevel()
	if given != nil {
		return nil
	}
	if l.sink, err = accesslog.StderrSink(); err != nil {
		return fmt.Errorf("open the log: %w", err)
	}
	format := zap.NewProductionEncoderConfig()
	format.TimeKey, format.EncodeDuration = "time", zapcore.StringDurationEncoder
	if term.IsTerminal(int(os.Stderr.Fd())) {
		format.EncodeTime, format.EncodeLevel = zapcore.TimeEncoderOfLayout("15:04:05.000"), zapcore.CapitalLevelEncoder
		format.ConsoleSeparator = "  "
		l.log = zap.New(zapcore.NewCore(zapcore.NewConsoleEncoder(format), l.sink, l.level))
		return nil
	}
	format.EncodeTime = zapcore.TimeEncoderOfLayout("2006-01-02T15:04:05.000Z07:00")
	// After an upgrade, several processes write to one log.
	l.log = zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(format), l.sink, l.level)).With(zap.Int("pid", os.Getpid()))
	return nil
}

func (l *logs) flushLog() {
	_ = l.log.Sync() // there is nowhere left to report it
}

func (l *logs) droppedLines() uint64 {
	if l.sink == nil {
		return 0
	}
	return l.sink.Dropped()
}
