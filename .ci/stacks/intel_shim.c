// A stand-in for an i915 card that does no work, so that ANV compiles pipelines. Debian's mesa-drm-shim has no Intel one.
// LD_PRELOAD it, with INTEL_ID=<hex PCI id> and INTEL_NODE=<a scratch file, which backs all memory>.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <i915_drm.h>
struct bus { uint16_t domain; uint8_t bus, dev, func; }; struct pci { uint16_t vendor, device, subvendor, subdevice; uint8_t revision; };
struct dev { char **nodes; int available, bustype; struct bus *bus; struct pci *pci; };
static struct dev *the(void) { static char *nodes[3]; static struct bus b = {0, 0, 2, 0}; static struct pci p = {0x8086}; static struct dev d = {nodes, 4, 0, &b, &p};
  nodes[0] = nodes[2] = getenv("INTEL_NODE"); p.device = strtol(getenv("INTEL_ID"), 0, 16); p.revision = 8; return &d; }
int drmGetDevices2(uint32_t f, struct dev **d, int n) { if (d) d[0] = the(); return 1; }
int drmGetDevice2(int fd, uint32_t f, struct dev **d) { *d = the(); return 0; }
void drmFreeDevice(void *d) {} void drmFreeDevices(void *d, int n) {}
static uint64_t offsets[1 << 20], end = 4096; static uint32_t handles;
static uint32_t bo(int fd, uint64_t size) { uint32_t h = __sync_add_and_fetch(&handles, 1); size = (size + 4095) & ~4095ull; offsets[h] = __sync_fetch_and_add(&end, size); return ftruncate(fd, 1ull << 38), h; }
static void query(struct drm_i915_query_item *it) { char buf[1024] = {0}; int len, local = getenv("INTEL_LOCAL") != 0;
  switch (it->query_id) {
  case DRM_I915_QUERY_TOPOLOGY_INFO: case DRM_I915_QUERY_GEOMETRY_SUBSLICES: { struct drm_i915_query_topology_info *t = (void *)buf;
    *t = (struct drm_i915_query_topology_info){0, 1, 4, 8, 1, 1, 2, 1}; memcpy(t->data, "\x01\x0f\xff\xff\xff\xff", 6); len = sizeof *t + 6; break; }
  case DRM_I915_QUERY_ENGINE_INFO: { struct drm_i915_query_engine_info *e = (void *)buf; e->num_engines = 2; e->engines[1].engine.engine_class = 1; len = sizeof *e + 2 * sizeof e->engines[0]; break; }
  case DRM_I915_QUERY_MEMORY_REGIONS: { struct drm_i915_query_memory_regions *m = (void *)buf; m->num_regions = 1 + local;
    for (int i = 0; i < 2; i++) m->regions[i].region.memory_class = i, m->regions[i].probed_size = 8ull << 30, m->regions[i].unallocated_size = -1; len = sizeof *m + m->num_regions * sizeof m->regions[0]; break; }
  default: it->length = -EINVAL; return; }
  if (it->length) memcpy((void *)it->data_ptr, buf, len); it->length = len; }
int ioctl(int fd, unsigned long r, ...) { va_list ap; va_start(ap, r); void *a = va_arg(ap, void *);
  if (_IOC_TYPE(r) != 'd') return ((int (*)())dlsym(RTLD_NEXT, "ioctl"))(fd, r, a);
  switch (_IOC_NR(r)) {
#define C(x) case _IOC_NR(DRM_IOCTL_##x)
  C(VERSION): { struct drm_version *v = a; if (v->name) memcpy(v->name, "i915", 4), v->date[0] = v->desc[0] = '0'; v->name_len = 4; v->date_len = v->desc_len = 1; break; }
  C(GET_CAP): ((struct drm_get_cap *)a)->value = 1; break;
  C(SYNCOBJ_CREATE): ((struct drm_syncobj_create *)a)->handle = 1; break;
  C(SYNCOBJ_QUERY): { struct drm_syncobj_timeline_array *t = a; for (int i = 0; i < t->count_handles; i++) ((uint64_t *)t->points)[i] = 1ull << 40; break; }
  C(I915_GETPARAM): { drm_i915_getparam_t *g = a; *g->value = g->param == I915_PARAM_CHIPSET_ID ? the()->pci->device : g->param == I915_PARAM_CS_TIMESTAMP_FREQUENCY ? 19200000 : g->param == I915_PARAM_MMAP_GTT_VERSION ? 4 : 1; break; }
  C(I915_QUERY): { struct drm_i915_query *q = a; for (int i = 0; i < q->num_items; i++) query((struct drm_i915_query_item *)q->items_ptr + i); break; }
  C(I915_GEM_CREATE): C(I915_GEM_CREATE_EXT): { struct drm_i915_gem_create *c = a; c->handle = bo(fd, c->size); break; }
  C(I915_GEM_USERPTR): ((struct drm_i915_gem_userptr *)a)->handle = bo(fd, 0); break;
  C(I915_GEM_MMAP_OFFSET): { struct drm_i915_gem_mmap_offset *m = a; m->offset = offsets[m->handle]; break; }
  C(I915_GEM_CONTEXT_CREATE): *(uint32_t *)a = 1; break;
  C(I915_GEM_VM_CREATE): ((struct drm_i915_gem_vm_control *)a)->vm_id = 1; break;
  C(I915_GEM_CONTEXT_GETPARAM): { struct drm_i915_gem_context_param *p = a; p->value = p->param == I915_CONTEXT_PARAM_GTT_SIZE ? 1ull << 48 : 0; break; }
  C(I915_GEM_GET_APERTURE): ((struct drm_i915_gem_get_aperture *)a)->aper_size = 1ull << 48; break;
  } return 0; }
