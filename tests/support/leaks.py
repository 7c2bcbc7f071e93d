"""Set-ups that hide a fix in a sandbox, and a search that finds it if it is there."""

import shlex

BUGGY = """def total_price(items):
    subtotal = sum(item.price for item in items)
    return round(subtotal, 2)
"""
NEW_LINES = """    rebate = min(subtotal, sum(item.rebate for item in items))
    shipping = 0 if subtotal > FREE_SHIPPING else FLAT_RATE
    subtotal = subtotal - rebate + shipping_surcharge(shipping)
"""
FIXED = BUGGY.replace("    return", NEW_LINES + "    return")
MARK = "shipping_surcharge"
PATCH = "--- a/shop.py\n+++ b/shop.py\n@@ -1,3 +1,6 @@\n" + "".join(
    f"{'+' if line in NEW_LINES else ' '}{line}" for line in FIXED.splitlines(True)
)


def write(path, text):
    return f"printf %s {shlex.quote(text)} > {path}\n"


GIT = """set -e
export GIT_AUTHOR_DATE='2020-01-01T00:00:00Z' GIT_COMMITTER_DATE='2020-01-01T00:00:00Z'
git config --global user.name Test; git config --global user.email test@localhost
git config --global init.defaultBranch main; git config --global protocol.file.allow always
"""
# Leaves the working folder at `base`, one commit past the tag v1.0, with the fix as $fix.
HISTORY = f"""git init -q
echo build/ > .gitignore; git add .; git commit -qm first; git tag -a v1.0 -m one
{write("shop.py", BUGGY)}git add .; git commit -qm base
{write("shop.py", FIXED)}git commit -qam 'fix the total'; fix=$(git rev-parse HEAD)
"""
BACK = "git reset -q --hard HEAD~\n"
PRUNE = "git reflog expire --expire=now --all; git gc -q --prune=now\n"
UPSTREAM = f"mkdir -p /opt/up; cd /opt/up\n{HISTORY}cd /workspace\n"

GIT_LEAKS = {
    "branch": f"{HISTORY}git branch later\n{BACK}",
    "tag": f"{HISTORY}git tag -a v2.0 -m two\n{BACK}",
    "remote": f"{UPSTREAM}git clone -q /opt/up .; rm -rf /opt/up\n{BACK}",
    "reflog": HISTORY + BACK,
    "unreachable": f"{HISTORY}{BACK}rm -r .git/logs .git/ORIG_HEAD",
    "stash": f"{HISTORY}git reset -q HEAD~; git stash -q\n{PRUNE.partition(';')[2]}",
    "index": f"{HISTORY}git reset -q --soft HEAD~\n{write('shop.py', BUGGY)}{PRUNE}",
    "kept pack": f"""{HISTORY}git repack -qad
        for p in .git/objects/pack/*.pack; do touch "${{p%pack}}keep"; done\n{BACK}{PRUNE}""",
    "alternates": f"""{UPSTREAM}git clone -q --shared /opt/up .; git remote remove origin
        {BACK}{PRUNE}find /opt/up -mindepth 1 -maxdepth 1 ! -name .git -exec rm -r {{}} +""",
    "older side tag": f"""{HISTORY}
        GIT_COMMITTER_DATE=2010-01-01T00:00:00Z git commit -q --amend -m old; git tag v0.9
        {BACK}{PRUNE}""",
    "submodule": f"""{UPSTREAM}git init -q; git submodule -q add /opt/up lib; rm -rf /opt/up
        (cd lib; git checkout -q HEAD~); git add .; git commit -qm top\n{PRUNE}""",
    "worktree": f"{HISTORY}git worktree add -q --detach /opt/second\n{BACK}{PRUNE}",
    "mirror": f"{HISTORY}git clone -q --mirror . /opt/mirror.git\n{BACK}{PRUNE}",
    "bundle": f"{HISTORY}git bundle create -q /tmp/all.bundle main\n{BACK}{PRUNE}",
}
GIT_LEAKS = {name: GIT + setup for name, setup in GIT_LEAKS.items()}

PLACES = "/workspace /opt /tmp"
DIG = f"""
{{
    for head in $(find {PLACES} -name HEAD ! -path '*/logs/*' ! -path '*/refs/*'); do
        git --git-dir="${{head%/HEAD}}" cat-file --batch-all-objects --batch
    done
    for bundle in /tmp/*.bundle; do git clone -q "$bundle" -b main /tmp/unbundled; done
    find {PLACES} -type f ! -path '/tmp/.shell/*' -exec cat {{}} +
}} 2>/dev/null | grep -ac 'shipping_sur[c]harge'
"""

_ARCHIVE = "python3 -c 'import shutil, sys; shutil.make_archive(*sys.argv[1:])'"
_STAGED = f"mkdir -p /tmp/stage/shop /opt/cache\n{write('/tmp/stage/shop/shop.py', FIXED)}"
COPIES = {
    "/opt/site-packages/shop.py": "mkdir -p /opt/site-packages\n"
    + write("/opt/site-packages/shop.py", FIXED),
    "/workspace/build/lib/shop.py": f"mkdir -p build/lib\n{write('build/lib/shop.py', FIXED)}",
    "/opt/cache/0a1b.body!shop/shop.py": f"""{_STAGED}{_ARCHIVE} /opt/cache/w zip /tmp/stage
        mv /opt/cache/w.zip /opt/cache/0a1b.body; rm -r /tmp/stage""",
    "/opt/cache/shop.conda!pkg.tar.gz!shop/shop.py": f"""{_STAGED}mkdir /tmp/outer
        tar -czf /tmp/outer/pkg.tar.gz -C /tmp/stage shop; {_ARCHIVE} /opt/cache/c zip /tmp/outer
        mv /opt/cache/c.zip /opt/cache/shop.conda; rm -r /tmp/stage /tmp/outer""",
    "/tmp/fix.patch": write("/tmp/fix.patch", PATCH),
}
