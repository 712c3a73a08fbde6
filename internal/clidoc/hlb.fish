function __hlb_complete
    set -l words (commandline -opc)
    set -l partial (commandline -ct)
    set -l candidates (command $words[1] complete -- $words[2..-1] "$partial" 2>/dev/null)
    if set -q candidates[1]
        printf '%s\n' $candidates
    else
        __fish_complete_path "$partial"
    end
end
complete -c hlb -f -a '(__hlb_complete)'
