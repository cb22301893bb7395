#compdef traced
# Commands and options come from traced's --help, so they cannot go stale.

local -a choices
if ((CURRENT == 2)); then
	choices=(${(f)"$(${~words[1]} --help 2>/dev/null |
		sed -En '/^Commands:/,/^$/s/^  ([a-z-]+) +/\1:/p')"})
	_describe command choices
elif [[ $PREFIX == -* ]]; then
	choices=(${(f)"$(${~words[1]} help $words[2] 2>/dev/null |
		sed -En '/^Options:/,/^$/s/^ +(-., )?(--[a-z-]+)( [A-Z.]+)? +/\2:/p')"})
	_describe option choices
else
	_files
fi
