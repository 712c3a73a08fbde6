package nginx

import (
	"regexp"
	"slices"
	"strings"
)

// Reasons that several directives share.
const (
	process     = "hlb has no such process settings; its service unit sets the user and the limits"
	tuning      = "hlb sizes its own buffers and connections, and has its own timeouts"
	tlsDefaults = "hlb speaks TLS 1.2 and 1.3 with safe defaults"
	forwarding  = "hlb forwards WebSockets, the client's Host and the forwarding headers unasked"
	health      = "hlb probes its nodes, and retries where that is safe"
	notHTTP     = "hlb speaks only HTTP to applications; run this one behind an HTTP server"
	noEffect    = "has no effect where it stands"
)

// leftOut lists the directives that are never converted. A name that ends in *
// is a prefix, and the first entry that fits applies.
var leftOut = []struct {
	verdict       Verdict
	reason, names string
}{
	{Unnecessary, process, "user pid daemon master_process worker_* events load_module env pcre_jit thread_pool lock_file timer_resolution working_directory"},
	{Unnecessary, "hlb writes its own log to standard error", "error_log log_not_found log_subrequest rewrite_log open_log_file_cache " +
		"uninitialized_variable_warn limit_req_log_level limit_conn_log_level"},
	{Unnecessary, "the access log is JSON or nginx's combined format", "log_format"},
	{Unnecessary, "hlb never names itself or its version", "server_tokens"},
	{Unnecessary, "hlb leaves a redirect to a path relative", "absolute_redirect port_in_redirect server_name_in_redirect"},
	{Unnecessary, "hlb uses the system's resolver", "resolver resolver_timeout"},
	{Unnecessary, "hlb passes headers on as they came", "proxy_pass_header underscores_in_headers ignore_invalid_headers proxy_ignore_headers"},
	{Unnecessary, "hlb sends its own validators, and honours ranges", "etag if_modified_since max_ranges proxy_force_ranges"},
	{Unnecessary, health, "proxy_next_upstream* grpc_next_upstream* health_check zone"},
	{Unnecessary, tlsDefaults, "ssl_ciphers ssl_prefer_server_ciphers ssl_session_* ssl_dhparam ssl_ecdh_curve ssl_stapling* ssl_buffer_size " +
		"ssl_early_data ssl_trusted_certificate ssl_verify_depth ssl_conf_command ssl_reject_handshake proxy_ssl_protocols proxy_ssl_ciphers " +
		"proxy_ssl_session_reuse proxy_ssl_server_name proxy_ssl_verify_depth quic_* http3"},
	{Unnecessary, "hlb has its own settings for compression", "gzip_vary gzip_proxied gzip_disable gzip_buffers gzip_http_version gunzip"},
	{Unnecessary, tuning, "sendfile* tcp_nopush tcp_nodelay aio* directio* read_ahead output_buffers postpone_output keepalive* lingering_* " +
		"reset_timedout_connection send_timeout client_body_* client_header_* large_client_header_buffers connection_pool_size request_pool_size " +
		"types_hash_* server_names_hash_* variables_hash_* map_hash_* proxy_headers_hash_* open_file_cache* proxy_buffer_size proxy_buffers " +
		"proxy_busy_buffers_size proxy_temp_* proxy_max_temp_file_size proxy_http_version proxy_socket_keepalive grpc_socket_keepalive " +
		"grpc_buffer_size grpc_connect_timeout proxy_ignore_client_abort chunked_transfer_encoding http2_* real_ip_recursive msie_* " +
		"autoindex_exact_size autoindex_localtime recursive_error_pages"},
	{Differs, "hlb has no response cache, so every request reaches the application", "proxy_cache"},
	{Unnecessary, "hlb has no response cache", "proxy_cache_* proxy_no_cache"},
	{Differs, "hlb compresses with zstd and gzip, and sends .br files where precompressed is set", "brotli"},
	{Unnecessary, "hlb does not compress with brotli", "brotli_*"},
	{Differs, "hlb adds no charset to a Content-Type; pages should name their own", "charset"},
	{Unnecessary, "hlb does not recode text", "charset_types source_charset"},
	{Differs, "hlb does not slow transfers down", "limit_rate limit_rate_after proxy_limit_rate"},
	{Differs, "hlb passes trace headers on, and has metrics of its own", "otel_* opentracing* opentelemetry* vhost_traffic_status* status_zone"},
	{Unsupported, notHTTP, "fastcgi_pass uwsgi_pass scgi_pass memcached_pass passenger_enabled"},
	{Unnecessary, "only matters to a protocol that hlb does not speak", "fastcgi_* uwsgi_* scgi_* passenger_*"},
	{Unsupported, "hlb proxies HTTP only", "stream mail rtmp"},
	{Unsupported, "hlb does not edit bodies", "sub_filter* ssi* add_before_body add_after_body proxy_set_body"},
	{Unsupported, "hlb does not edit cookies; set this in the application", "proxy_cookie_*"},
	{Unsupported, "hlb runs no code", "lua_* js_* perl*"},
}

func findLeftOut(name string) (verdict Verdict, reason string) {
	for _, entry := range leftOut {
		for pattern := range strings.FieldsSeq(entry.names) {
			if prefix, open := strings.CutSuffix(pattern, "*"); pattern == name || open && strings.HasPrefix(name, prefix) {
				return entry.verdict, entry.reason
			}
		}
	}
	return Unsupported, "hlb has nothing like it"
}

// usage says where a directive may stand, and how many arguments it takes.
type usage struct {
	contexts, names string
	least, most     int
	block           bool
}

const (
	many      = 1 << 30
	inherited = "http server location if limit_except"
	scripted  = "server location if"
)

// convertible lists the directives that the importer understands.
var convertible = func() map[string]usage {
	table := map[string]usage{}
	for _, s := range []usage{
		{"main", "http", 0, 0, true},
		{"http", "server", 0, 0, true},
		{"http", "upstream", 1, 1, true},
		{"http", "map", 2, 2, true},
		{"http", "geo", 1, 2, true},
		{"http", "limit_req_zone limit_conn_zone", 2, 4, false},
		{"server", "listen server_name", 1, many, false},
		{"server location", "location", 1, 2, true},
		{"server location", "if", 1, many, true},
		{"server location", "try_files", 2, many, false},
		{"location", "limit_except", 1, many, true},
		{"location", "alias", 1, 1, false},
		{"location", "internal", 0, 0, false},
		{"server location", "stub_status", 0, 1, false},
		{"location if limit_except", "proxy_pass grpc_pass", 1, 1, false},
		{scripted, "return", 1, 2, false},
		{scripted, "rewrite", 2, 3, false},
		{scripted, "set", 2, 2, false},
		{scripted, "break", 0, 0, false},
		{inherited, "types", 0, 0, true},
		{inherited, "proxy_set_header grpc_set_header limit_conn auth_request_set", 2, 2, false},
		{inherited, "add_header", 2, 3, false},
		{inherited, "proxy_redirect expires", 1, 2, false},
		{inherited, "error_page", 2, many, false},
		{inherited, "index gzip_types access_log limit_req ssl_protocols more_set_headers more_clear_headers", 1, many, false},
		{inherited, "root autoindex default_type client_max_body_size allow deny satisfy auth_basic auth_basic_user_file auth_request " +
			"gzip gzip_static gzip_min_length gzip_comp_level limit_req_status limit_conn_status proxy_buffering proxy_request_buffering " +
			"proxy_read_timeout proxy_send_timeout proxy_connect_timeout grpc_read_timeout grpc_send_timeout proxy_hide_header grpc_hide_header " +
			"proxy_intercept_errors proxy_pass_request_body proxy_ssl_verify proxy_ssl_name proxy_ssl_trusted_certificate proxy_ssl_certificate " +
			"proxy_ssl_certificate_key ssl ssl_certificate ssl_certificate_key ssl_client_certificate ssl_verify_client http2 " +
			"set_real_ip_from real_ip_header", 1, 1, false},
	} {
		for name := range strings.FieldsSeq(s.names) {
			table[name] = s
		}
	}
	return table
}()

// mayGuard matches the directives, known or not, that can keep a client out.
var mayGuard = regexp.MustCompile(`auth|access|allow|deny|secure|referer|lua|^js_|perl|security|waf|naxsi|jwt|crl|ocsp|verify|geoip`)

// survey checks the directives of a context as nginx would, and judges those
// that are never converted.
func survey(directives []*directive, context string) error {
	for _, d := range directives {
		s, known := convertible[d.name]
		switch {
		case d.name == "include" && len(d.args) == 1:
			continue
		case !known:
			leaveOut(d)
			continue
		case !slices.Contains(strings.Fields(s.contexts), context):
			return d.errorf("%s is not allowed in %s; it belongs in %s", d.name, context, strings.ReplaceAll(s.contexts, " ", " or "))
		case len(d.args) < s.least || len(d.args) > s.most || d.block != nil && !s.block:
			return d.errorf("%s has the wrong number of arguments; is a semicolon missing?", d.name)
		case d.block == nil && s.block:
			return d.errorf("%s needs a block in braces", d.name)
		}
		if slices.Contains(strings.Fields(inherited), d.name) {
			if err := survey(d.block, d.name); err != nil {
				return err
			}
		}
	}
	return nil
}

// onByDefault lists the switches that hlb cannot turn off.
var onByDefault = []string{"merge_slashes", "proxy_pass_request_headers"}

func leaveOut(d *directive) {
	verdict, reason := findLeftOut(d.name)
	usual := "off"
	if slices.Contains(onByDefault, d.name) {
		usual = "on"
	}
	switch {
	case verdict != Unnecessary && d.arg(0) == usual:
		d.judgeAll(Unnecessary, "this is how hlb behaves")
	case verdict == Unsupported && mayGuard.MatchString(d.name):
		d.unguarded(reason)
	default:
		d.judgeAll(verdict, reason)
	}
}
