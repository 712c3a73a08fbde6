#compdef hlb
_hlb() {
	local -a candidates
	candidates=(${(f)"$(${words[1]} complete -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
	compadd -a candidates || _files
}
# Loaded from fpath, this file is the function's first call.
if [[ $funcstack[1] == _hlb ]]; then
	_hlb "$@"
else
	compdef _hlb hlb
fi
