"""What is known of common programs."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These take shell text.
SHELLS = _names("sh bash zsh dash ash ksh mksh fish csh tcsh nu pwsh powershell eval trap source . su ssh watch script")
# These run the command that their arguments name.
WRAPPERS = _names(
    "env command builtin exec time coproc nohup setsid nice ionice chrt taskset timeout gtimeout stdbuf unbuffer flock "
    "xargs parallel find fd sudo doas pkexec runuser chroot unshare nsenter bwrap busybox strace ltrace caffeinate "
    "arch xcrun xvfb-run npx pnpx bunx uvx tmux screen"
)
# Without a version number: `python3.12` is `python`.
INTERPRETERS = _names(
    "python pythonw pypy ipython py node nodejs deno bun tsx ts-node ruby irb perl php lua luajit tclsh expect r "
    "rscript julia java jshell groovy scala elixir erl osascript awk gawk mawk sed gsed sqlite psql mysql gdb lldb "
    "vi vim nvim ex ed emacs"
)
# These destroy what they are given, or are builtins that can run an argument or change what a later command means.
UNSAFE = _names(
    "rm rmdir unlink shred dd tee truncate alias hash enable set shopt read mapfile readarray let printf test getopts "
    "wait jobs fc compgen"
)
# These have subcommands, so the name alone is too wide a rule.
SUITES = _names(
    "git gh glab hg svn jj npm pnpm yarn pip uv pipx poetry pdm hatch pipenv conda mamba pixi cargo rustup go make "
    "just docker podman kubectl helm terraform aws az gcloud apt apt-get brew dnf systemctl bundle gem composer dotnet "
    "mvn mvnw gradle gradlew swift mix dsh"
)
# These have none, so a word after the name is only a file or a pattern.
SIMPLE = _names(
    "cd pwd ls cat head tail wc grep rg echo which stat file du diff cut tr nl jq mkdir pytest mypy pyright tsc eslint"
)
# As the subcommand of a suite, these run the program or the script that follows.
RUNNERS = _names("run run-script exec x dlx")
# These subcommands run any command, now or later.
OPEN_ENDED = _names("config alias bisect submodule filter-branch difftool mergetool explore tool node shell")

# Options with which a harmless command runs a second one, or writes a file that it names.
SMUGGLING = (
    r"--?(exec|execdir|ok|okdir|toolexec|delete|fprint\w*)"
    r"|--(exe|upload-p\w*|receive-p\w*|output|open-f[\w-]*|extcmd|pre|hostname-bin|eval|config|template"
    r"|to-command|checkpoint-action|(use-)?compress-program|rsh|script-shell|node-options)"
)
SHORT_SMUGGLING = {"git rebase": "x", "git grep": "O", "git clone": "uc", "sort": "o", "tar": "I", "rsync": "e"}
