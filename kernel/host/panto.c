/* The tree's panto.so: gives a fresh Lua state the primitives that are linked into the host. */

#include <dlfcn.h>

#include "lauxlib.h"

int luaopen_panto(lua_State *L) {
  void *host = dlopen(NULL, RTLD_LAZY);
  int (*abi)(void) = (int (*)(void))dlsym(host, "panto_abi");
  lua_CFunction open = (lua_CFunction)dlsym(host, "panto_open");
  if (abi == NULL || open == NULL)
    return luaL_error(L, "this panto.so works only inside panto: run `panto lua`, or install the panto rock");
  if (abi() != PANTO_ABI)
    return luaL_error(L, "this panto.so has ABI %d but the host has %d: run `panto bootstrap`", PANTO_ABI, abi());
  return open(L);
}
