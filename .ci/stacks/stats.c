// Compiles SPIR-V files on the first Vulkan device and prints the driver's statistics, a line each.
#include <vulkan/vulkan.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#define S(x) .sType = VK_STRUCTURE_TYPE_##x
int main(int argc, char **argv) {
  VkInstance in; VkApplicationInfo app = {S(APPLICATION_INFO), .apiVersion = VK_API_VERSION_1_3};
  if (vkCreateInstance(&(VkInstanceCreateInfo){S(INSTANCE_CREATE_INFO), .pApplicationInfo = &app}, 0, &in)) return 2;
  uint32_t n = 1; VkPhysicalDevice pd; vkEnumeratePhysicalDevices(in, &n, &pd); if (!n) return puts("no device"), 2;
  VkPhysicalDeviceVulkan13Properties p13 = {S(PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES)};
  VkPhysicalDeviceProperties2 p = {S(PHYSICAL_DEVICE_PROPERTIES_2), &p13}; vkGetPhysicalDeviceProperties2(pd, &p);
  printf("# %s subgroups %u-%u\n", p.properties.deviceName, p13.minSubgroupSize, p13.maxSubgroupSize);
  VkExtensionProperties ex[512]; n = 512; vkEnumerateDeviceExtensionProperties(pd, 0, &n, ex); int cm = 0, cm16 = 0;
  while (n--) cm |= !strcmp(ex[n].extensionName, "VK_KHR_cooperative_matrix");
  if (cm) { VkCooperativeMatrixPropertiesKHR c[64]; for (n = 0; n < 64; n++) c[n] = (VkCooperativeMatrixPropertiesKHR){S(COOPERATIVE_MATRIX_PROPERTIES_KHR)};
    ((PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)vkGetInstanceProcAddr(in, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"))(pd, &n, c);
    while (n--) if (c[n].AType == 0 && c[n].CType == 1) printf("# f16->f32 matrices %ux%ux%u\n", c[n].MSize, c[n].NSize, c[n].KSize), cm16 |= c[n].MSize == 16 && c[n].NSize == 16 && c[n].KSize == 16; }
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR fc = {S(PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR)};
  VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR fe = {S(PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR), cm ? &fc : 0};
  VkPhysicalDeviceVulkan13Features f13 = {S(PHYSICAL_DEVICE_VULKAN_1_3_FEATURES), &fe};
  VkPhysicalDeviceVulkan12Features f12 = {S(PHYSICAL_DEVICE_VULKAN_1_2_FEATURES), &f13};
  VkPhysicalDeviceVulkan11Features f11 = {S(PHYSICAL_DEVICE_VULKAN_1_1_FEATURES), &f12};
  VkPhysicalDeviceFeatures2 f = {S(PHYSICAL_DEVICE_FEATURES_2), &f11}; vkGetPhysicalDeviceFeatures2(pd, &f);
  const char *names[] = {"VK_KHR_pipeline_executable_properties", "VK_KHR_cooperative_matrix"}; float one = 1; VkDevice d;
  VkDeviceQueueCreateInfo q = {S(DEVICE_QUEUE_CREATE_INFO), .queueCount = 1, .pQueuePriorities = &one};
  if (vkCreateDevice(pd, &(VkDeviceCreateInfo){S(DEVICE_CREATE_INFO), &f, 0, 1, &q, 0, 0, 1 + cm, names}, 0, &d)) return puts("cannot open"), 2;
  VkDescriptorSetLayoutBinding b[12]; for (int i = 0; i < 12; i++) b[i] = (VkDescriptorSetLayoutBinding){i, i ? VK_DESCRIPTOR_TYPE_STORAGE_BUFFER : VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC, 1, VK_SHADER_STAGE_COMPUTE_BIT};
  VkDescriptorSetLayout sl; vkCreateDescriptorSetLayout(d, &(VkDescriptorSetLayoutCreateInfo){S(DESCRIPTOR_SET_LAYOUT_CREATE_INFO), .bindingCount = 12, .pBindings = b}, 0, &sl);
  VkPipelineLayout pl; vkCreatePipelineLayout(d, &(VkPipelineLayoutCreateInfo){S(PIPELINE_LAYOUT_CREATE_INFO), .setLayoutCount = 1, .pSetLayouts = &sl}, 0, &pl);
  PFN_vkGetPipelineExecutableStatisticsKHR stats = (void *)vkGetDeviceProcAddr(d, "vkGetPipelineExecutableStatisticsKHR");
  static uint32_t code[1 << 20];
  for (int a = 1; a < argc; a++) {
    if ((strstr(argv[a], "-MatricesSixteen") && !cm16) || strstr(argv[a], "-MatricesEight") || (strstr(argv[a], "-F16") && !f12.shaderFloat16)) continue;
    FILE *fp = fopen(argv[a], "rb"); size_t size = fread(code, 1, sizeof code, fp); fclose(fp);
    VkShaderModule m; vkCreateShaderModule(d, &(VkShaderModuleCreateInfo){S(SHADER_MODULE_CREATE_INFO), .codeSize = size, .pCode = code}, 0, &m);
    VkComputePipelineCreateInfo ci = {S(COMPUTE_PIPELINE_CREATE_INFO), .flags = VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR, .layout = pl,
      .stage = {S(PIPELINE_SHADER_STAGE_CREATE_INFO), .stage = VK_SHADER_STAGE_COMPUTE_BIT, .module = m, .pName = "main"}};
    printf("%s", argv[a]); fflush(stdout); VkPipeline pipe; clock_t t = clock();
    VkResult r = vkCreateComputePipelines(d, 0, 1, &ci, 0, &pipe);
    printf("\tresult=%d\tms=%ld", r, (clock() - t) / 1000);
    if (!r) { VkPipelineExecutableStatisticKHR s[64]; for (n = 0; n < 64; n++) s[n] = (VkPipelineExecutableStatisticKHR){S(PIPELINE_EXECUTABLE_STATISTIC_KHR)};
      VkPipelineExecutablePropertiesKHR e[4] = {0}; uint32_t k = 4; while (k--) e[k].sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_PROPERTIES_KHR; k = 4;
      ((PFN_vkGetPipelineExecutablePropertiesKHR)vkGetDeviceProcAddr(d, "vkGetPipelineExecutablePropertiesKHR"))(d, &(VkPipelineInfoKHR){S(PIPELINE_INFO_KHR), .pipeline = pipe}, &k, e);
      printf("\twidth=%u", e[0].subgroupSize);
      stats(d, &(VkPipelineExecutableInfoKHR){S(PIPELINE_EXECUTABLE_INFO_KHR), .pipeline = pipe}, &n, s);
      for (k = 0; k < n; k++) printf("\t%s=%lld", s[k].name, s[k].format == 3 ? (long long)s[k].value.f64 : s[k].format ? (long long)s[k].value.i64 : s[k].value.b32);
      vkDestroyPipeline(d, pipe, 0); }
    puts("");
  }
  fflush(stdout); _Exit(0);
}
