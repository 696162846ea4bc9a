# shellcheck shell=bash

# become_root REASON SCRIPT [ARGUMENT...]: returns if this is root, and else runs the script anew
# as root, in place of this process.
become_root() {
	local command=(env) name

	# su leaves the user's PATH, which lacks these.
	PATH=$PATH:/usr/sbin:/sbin
	((EUID)) || return 0
	# sudo clears the environment.
	for name in BUILD CI "${!CHURN_@}" "${!FUZZ_@}" "${!GUEST_@}" "${!SOAK_@}"; do
		[[ ! -v $name ]] || command+=("$name=${!name}")
	done
	command+=("${@:2}")
	if command -v sudo >/dev/null; then
		echo "$1, so it asks sudo for root." >&2
		exec sudo "${command[@]}"
	elif command -v su >/dev/null; then
		echo "$1, so it asks su for root." >&2
		# With --command, su would answer Ctrl-C by killing the script as it cleans up.
		exec su --shell /bin/bash --session-command "${command[*]@Q}" root
	fi
	echo "$1, which takes root. There is neither sudo nor su here: log in as root, and run it again." >&2
	exit 1
}
