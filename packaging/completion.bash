# shellcheck shell=bash
# Completion for traced. Commands and options come from its --help, so they cannot go stale.

_traced() {
	local traced=${1/#\~\//$HOME/} word=$2 choices
	if ((COMP_CWORD == 1)); then
		choices="$("$traced" --help 2>/dev/null | sed -n '/^Commands:/,/^$/s/^  \([a-z-]*\).*/\1/p')"
		[[ $word != -* ]] || choices='--help --version'
	elif [[ $word == -* ]]; then
		choices=$("$traced" help "${COMP_WORDS[1]}" 2>/dev/null |
			sed -En '/^Options:/,/^$/s/^ +(-., )?(--[a-z-]+).*/\2/p')
	fi
	mapfile -t COMPREPLY < <(compgen -W "${choices:-}" -- "$word")
}

# With no choices, the shell completes file names.
complete -o default -F _traced traced
