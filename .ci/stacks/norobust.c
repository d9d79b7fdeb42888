// A libvulkan.so.1 that opens devices without robust buffer access, which wgpu always asks for and which blinds GPU-assisted validation.
#include <dlfcn.h>
#include <string.h>
#include <vulkan/vulkan.h>
static PFN_vkCreateDevice create;
static VkResult create_device(VkPhysicalDevice p, const VkDeviceCreateInfo *i, const VkAllocationCallbacks *a, VkDevice *d) {
  ((VkPhysicalDeviceFeatures *)i->pEnabledFeatures)->robustBufferAccess = 0;
  for (VkBaseOutStructure *s = (void *)i->pNext; s; s = s->pNext)
    if (s->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ROBUSTNESS_2_FEATURES_EXT) ((VkPhysicalDeviceRobustness2FeaturesEXT *)s)->robustBufferAccess2 = 0;
  return create(p, i, a, d);
}
PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance in, const char *name) {
  PFN_vkVoidFunction f = ((PFN_vkGetInstanceProcAddr)dlsym(dlopen("/usr/lib/x86_64-linux-gnu/libvulkan.so.1", RTLD_NOW), "vkGetInstanceProcAddr"))(in, name);
  return f && !strcmp(name, "vkCreateDevice") ? (create = (void *)f, (PFN_vkVoidFunction)create_device) : f;
}
