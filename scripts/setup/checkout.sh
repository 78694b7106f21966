# shellcheck shell=bash
# What belongs to one checkout: its packages and its build.
# shellcheck disable=SC2154 # root is from with-env, cache_dir from shell.sh

with_checkout_lock() { locked "$cache_dir/checkout-$(echo "$root" | cksum | tr -d " ").lock" "$@"; }

# npm writes its record of node_modules last, so an interrupted install has none.
packages_are_current() {
  node - "$root" 2>/dev/null <<'JS'
const read = (file) => JSON.parse(require("fs").readFileSync(`${process.argv[2]}/${file}`, "utf8")).packages;
const installed = read("node_modules/.package-lock.json");
const current = ([path, wanted]) => path === "" || wanted.optional || installed[path]?.version === wanted.version;
process.exit(Object.entries(read("package-lock.json")).every(current) ? 0 : 1);
JS
}

install_packages() {
  cd "$root" || return
  packages_are_current || step "installing packages (npm ci)" npm ci --include=dev --no-audit --no-fund --loglevel=http
}

ensure_packages() {
  packages_are_current || with_checkout_lock install_packages
}

# Folders count too: removing or renaming a file changes only its folder's time.
build_is_current() {
  [ -f "$root/scripts/build.ts" ] || return 0
  [ -f "$root/dist/.built" ] && [ -z "$(
    find "$root"/{protocol,gateway,runner,containers,multiplexer,client,cli,console,integrations,package.json,scripts/build.ts} \
      -name node_modules -prune -o -newer "$root/dist/.built" -print 2>/dev/null
  )" ]
}

build() {
  cd "$root" || return
  build_is_current || step "building dist/" node scripts/build.ts
}

ensure_build() {
  build_is_current || with_checkout_lock build
}
