package nginx

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

var (
	timeSyntax = regexp.MustCompile(`^(\d{1,9}(ms|[smhdwMy])? ?){1,8}$`)
	timePart   = regexp.MustCompile(`(\d+)(ms|[smhdwMy])?`)
	timeUnits  = map[string]time.Duration{
		"ms": time.Millisecond, "": time.Second, "s": time.Second, "m": time.Minute, "h": time.Hour,
		"d": day, "w": 7 * day, "M": 30 * day, "y": 365 * day,
	}
	sizeSyntax = regexp.MustCompile(`^(\d{1,12})([kKmMgG]?)$`)
)

// parseTime reads nginx's times, up to ten years.
func parseTime(s string) (time.Duration, bool) {
	var total float64
	for _, part := range timePart.FindAllStringSubmatch(s, 8) {
		n, _ := strconv.ParseFloat(part[1], 64)
		total += n * float64(timeUnits[part[2]])
	}
	return time.Duration(min(total, float64(3650*day))), timeSyntax.MatchString(s)
}

func formatTime(d time.Duration) string {
	for _, unit := range []string{"d", "h", "m", "s"} {
		if length := timeUnits[unit]; d%length == 0 && (d > length || unit != "m") {
			return fmt.Sprintf(`"%d%s"`, d/length, unit)
		}
	}
	return fmt.Sprintf(`"%dms"`, d.Milliseconds())
}

// timeOf returns the time that a directive sets, or zero.
func timeOf(d *directive) time.Duration {
	length, ok := parseTime(d.arg(0))
	if !ok {
		d.judge(Unsupported, "this is not a time such as 30s")
		return 0
	}
	return length
}

// sizeOf returns the size that a directive sets as HCL, or "" if it is none.
func sizeOf(d *directive) string {
	parts := sizeSyntax.FindStringSubmatch(d.arg(0))
	switch {
	case hasPlaceholder(d.arg(0)):
		return quote(d.arg(0))
	case parts == nil:
		d.judge(Unsupported, "this is not a size such as 10m")
		return ""
	case strings.Trim(parts[1], "0") == "":
		return "0"
	case parts[2] == "":
		return number(parts[1])
	}
	return quote(parts[1] + strings.ToUpper(parts[2]) + "B")
}

// statusIn reads a status code within bounds.
func statusIn(s string, least, most int) (int, bool) {
	status, err := strconv.Atoi(s)
	return status, err == nil && least <= status && status <= most
}

// parameter returns the value of an argument such as burst=5.
func parameter(d *directive, name string) string {
	for _, arg := range d.args {
		if value, found := strings.CutPrefix(arg, name+"="); found {
			return value
		}
	}
	return ""
}
