package admin

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/hlb/hlb/internal/api"
)

const maxTextLength = 200

// query reads a call's parameters, and remembers the first mistake.
type query struct {
	values  url.Values
	known   []string
	mistake error
}

func readQuery(r *http.Request) *query {
	values, err := url.ParseQuery(r.URL.RawQuery)
	q := &query{values: values}
	if err != nil {
		q.mistake = api.Errorf(api.BadRequest, "the query is malformed: %v", err)
	}
	return q
}

func (q *query) get(name string) (value string, given bool) {
	q.known = append(q.known, name)
	return q.values.Get(name), q.values.Has(name)
}

func (q *query) reject(name, want string) {
	if q.mistake == nil {
		q.mistake = api.Errorf(api.BadRequest, "%s must be %s, not %.40q", name, want, q.values.Get(name))
	}
}

// flag takes a bare name for true.
func (q *query) flag(name string, absent bool) bool {
	value, given := q.get(name)
	if !given {
		return absent
	}
	set, err := strconv.ParseBool(value)
	if err != nil && value != "" {
		q.reject(name, "true or false")
	}
	return set || value == ""
}

// duration is zero if the parameter is absent. A given zero becomes the shortest
// time there is, since to the daemon zero means its default.
func (q *query) duration(name string) time.Duration {
	value, given := q.get(name)
	if !given {
		return 0
	}
	d, err := time.ParseDuration(value)
	if err != nil || d < 0 || d > api.MaxDuration {
		q.reject(name, "a duration such as 30s, of a week at most")
	}
	return max(d, time.Nanosecond)
}

func (q *query) number(name string, absent uint64) uint64 {
	value, given := q.get(name)
	if !given {
		return absent
	}
	n, err := strconv.ParseUint(value, 10, 64)
	if err != nil {
		q.reject(name, "a whole number")
	}
	return n
}

func (q *query) text(name string) string {
	value, _ := q.get(name)
	if len(value) > maxTextLength || strings.ContainsFunc(value, unicode.IsControl) {
		q.reject(name, "one line of at most "+strconv.Itoa(maxTextLength)+" bytes")
	}
	return value
}

// err also refuses a parameter that nothing read: a misspelt timeout would
// otherwise cut requests at the default one.
func (q *query) err() error {
	for _, name := range slices.Sorted(maps.Keys(q.values)) {
		if !slices.Contains(q.known, name) {
			return api.Errorf(api.BadRequest, "unknown parameter %.40q; this call takes %s", name, strings.Join(q.known, ", "))
		}
	}
	return q.mistake
}
