//! Cooperative matrices, as the fragments of `cooperative.cuh`.

use naga::{AddressSpace, CooperativeData, CooperativeRole, CooperativeSize, Scalar, TypeInner};

use super::expressions::Value;
use super::types::scalar_name;
use super::{Body, Writer, unsupported};
use crate::error::Result;

pub(super) fn type_name(matrix: &TypeInner) -> Result<&'static str> {
    use CooperativeSize::Sixteen;
    let TypeInner::CooperativeMatrix { columns: Sixteen, rows: Sixteen, scalar, role } = *matrix else {
        return Err(unsupported(matrix));
    };
    match (role, scalar) {
        (CooperativeRole::A | CooperativeRole::B, Scalar::F16) => Ok("factor"),
        (CooperativeRole::C, Scalar::F32) => Ok("sums"),
        _ => Err(unsupported(matrix)),
    }
}

impl Writer<'_> {
    pub(super) fn is_cooperative(&self) -> bool {
        let entries = self.module.entry_points.iter().map(|entry| &entry.function);
        let functions = self.module.functions.iter().map(|(_, function)| function).chain(entries);
        let mut expressions = functions.flat_map(|function| function.expressions.iter());
        expressions.any(|(_, expression)| matches!(expression, naga::Expression::CooperativeLoad { .. }))
            || self.module.types.iter().any(|(_, ty)| matches!(ty.inner, TypeInner::CooperativeMatrix { .. }))
    }
}

impl Body<'_> {
    pub(super) fn cooperative_load(&self, matrix: Value, data: &CooperativeData) -> Result<String> {
        let (layout, memory) = (self.layout(matrix, data)?, self.memory(data)?);
        let is_shared = self.type_of(data.pointer).pointer_space() == Some(AddressSpace::WorkGroup);
        Ok(match layout {
            ("factor", _, by_lines) if is_shared => format!("load_shared_factor<{by_lines}>({memory})"),
            (fragment, scalar, by_lines) => format!("load_fragment<{fragment}, {scalar}, {by_lines}>({memory})"),
        })
    }

    pub(super) fn cooperative_store(&self, matrix: Value, data: &CooperativeData) -> Result<String> {
        let ((fragment, scalar, by_lines), memory) = (self.layout(matrix, data)?, self.memory(data)?);
        Ok(format!("store_fragment<{fragment}, {scalar}, {by_lines}>({memory}, {});", self.value(matrix)?))
    }

    /// The fragment's type, its scalar, and whether memory holds it line by line.
    fn layout(&self, matrix: Value, data: &CooperativeData) -> Result<(&'static str, &'static str, bool)> {
        let ty = self.type_of(matrix);
        let TypeInner::CooperativeMatrix { scalar, role, .. } = *ty else { return Err(unsupported(ty)) };
        Ok((type_name(ty)?, scalar_name(scalar)?, data.row_major != (role == CooperativeRole::B)))
    }

    /// The start and the stride in bytes, as arguments. WGSL counts a stride in whatever the pointer points to.
    fn memory(&self, data: &CooperativeData) -> Result<String> {
        let (place, stride) = (self.value(data.pointer)?, self.value(data.stride)?);
        Ok(format!("&{place}, {stride} * u32(sizeof {place})"))
    }
}
