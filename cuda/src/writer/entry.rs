//! The kernel around the entry point: its arguments, its private and workgroup memory, and its built-in values.

use naga::{AddressSpace, Binding, BuiltIn, Handle, ResourceBinding, ShaderStage, Type, TypeInner};

use super::types::is_read_only;
use super::{Argument, Translation, Writer, identifier, joined, unsupported};
use crate::error::Result;

impl Writer<'_> {
    pub(super) fn write_entry(mut self, is_cooperative: bool) -> Result<Translation> {
        let entry = match &self.module.entry_points[..] {
            [only] if only.stage == ShaderStage::Compute => only,
            _ => return Err(unsupported("a module that is not one compute shader")),
        };
        let (info, size @ [x, y, z]) = (self.info.get_entry_point(0), entry.workgroup_size);
        let threads = x * y * z;

        let (mut arguments, mut parameters, mut setup) = (vec![], vec![], String::new());
        for (handle, global) in self.used_globals(info) {
            let (name, ty) = (self.global_name(handle), self.type_name(global.ty)?);
            match (global.space, global.binding) {
                (AddressSpace::Private, _) => {
                    let value = global.init.map_or(Ok("{}".into()), |init| self.constant(init))?;
                    setup += &format!("{ty} {name} = {value};\n");
                }
                (AddressSpace::WorkGroup, _) => {
                    // Cooperative matrices load rows of 16 bytes.
                    self.out += &format!("alignas(16) __shared__ {ty} {name};\n");
                    if self.options.zero_workgroup_memory {
                        setup += &format!("zero_together({name}, thread, {threads});\n__syncthreads();\n");
                    }
                }
                (AddressSpace::Uniform, Some(ResourceBinding { group: 0, binding })) => {
                    arguments.push(Argument::Value { binding, bytes: self.layouts[global.ty].size });
                    parameters.push(format!("BY_VALUE {ty} {name}"));
                }
                (AddressSpace::Storage { .. }, Some(ResourceBinding { group: 0, binding })) => {
                    arguments.push(Argument::Address { binding });
                    // WebGPU lets two bindings write to one buffer, but none write to a buffer that another only reads.
                    parameters.push(match is_read_only(global.space) {
                        true => format!("const {ty}* __restrict__ p{name}"),
                        false => format!("{ty}* p{name}"),
                    });
                    setup += &format!("auto& {name} = *p{name};\n");
                    if let Some((offset, stride)) = self.passed_length(handle) {
                        arguments.push(Argument::Length { binding, offset, stride });
                        parameters.push(format!("u32 n{name}"));
                    }
                }
                other => return Err(unsupported(other)),
            }
        }
        self.write_function("invocation", &entry.function, info)?;

        let inputs = entry.function.arguments.iter().map(|input| self.input(input.ty, &input.binding, size));
        let globals = self.global_parameters(info)?.into_iter().map(|(_, name)| Ok(name));
        let call = format!("{setup}invocation({});", joined(inputs.chain(globals), ", ")?);
        let name = format!("wgsl_{}", identifier(self.options.label));
        // Asking for just one resident block frees registers, which helps most kernels but not those on tensor cores.
        let bounds = if is_cooperative { format!("{threads}") } else { format!("{threads}, 1") };
        let head = format!("extern \"C\" __global__ void __launch_bounds__({bounds})\n{name}");
        let direct = parameters.join(", ");
        parameters.push("const u32* counts".into());
        let indirect = parameters.join(", ");
        let [local_x, local_y, local_z] = [(x, "threadIdx.x"), (y, "threadIdx.y"), (z, "threadIdx.z")]
            .map(|(side, id)| if side > 1 { id } else { "0" });
        let local = format!(
            "const vec<u32, 3> local = {{{{{local_x}, {local_y}, {local_z}}}}};
const u32 thread = (local.c[2] * {y} + local.c[1]) * {x} + local.c[0];"
        );
        self.out += &format!(
            "#ifndef INDIRECT
{head}({direct}) {{
{local}
const vec<u32, 3> groups = {{{{gridDim.x, gridDim.y, gridDim.z}}}}, group = {{{{blockIdx.x, blockIdx.y, blockIdx.z}}}};
{call}
}}
#else
{head}({indirect}) {{
{local}
const vec<u32, 3> groups = {{{{counts[0], counts[1], counts[2]}}}};
const u64 layer = u64(groups.c[0]) * groups.c[1];
for (u64 turn = blockIdx.x; turn < layer * groups.c[2]; turn += gridDim.x) {{
const vec<u32, 3> group = {{{{u32(turn % groups.c[0]), u32(turn % layer / groups.c[0]), u32(turn / layer)}}}};
{call}
__syncthreads();
}}
}}
#endif
}}
"
        );
        Ok(Translation { name, source: self.out, workgroup_size: size, arguments })
    }

    /// An argument of the entry point: a built-in value, or a struct of them.
    fn input(&self, ty: Handle<Type>, binding: &Option<Binding>, size: [u32; 3]) -> Result<String> {
        if let TypeInner::Struct { members, .. } = &self.module.types[ty].inner {
            let members = members.iter().map(|member| self.input(member.ty, &member.binding, size));
            return self.composed(ty, members.collect::<Result<_>>()?);
        }
        Ok(match binding {
            Some(Binding::BuiltIn(BuiltIn::LocalInvocationId)) => "local".into(),
            Some(Binding::BuiltIn(BuiltIn::LocalInvocationIndex)) => "thread".into(),
            Some(Binding::BuiltIn(BuiltIn::WorkGroupId)) => "group".into(),
            Some(Binding::BuiltIn(BuiltIn::NumWorkGroups)) => "groups".into(),
            Some(Binding::BuiltIn(BuiltIn::GlobalInvocationId)) => {
                let along = |axis| format!("group.c[{axis}] * {} + local.c[{axis}]", size[axis]);
                self.composed(ty, (0..3).map(along).collect())?
            }
            Some(Binding::BuiltIn(BuiltIn::SubgroupId)) => "thread / 32".into(),
            Some(Binding::BuiltIn(BuiltIn::SubgroupInvocationId)) => "thread % 32".into(),
            Some(Binding::BuiltIn(BuiltIn::SubgroupSize)) => "32u".into(),
            Some(Binding::BuiltIn(BuiltIn::NumSubgroups)) => format!("{}u", size.iter().product::<u32>().div_ceil(32)),
            other => return Err(unsupported(other)),
        })
    }
}
