//! The few calls that we make to the CUDA driver, which is loaded when the first one is needed.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd};
use std::sync::OnceLock;

use libloading::Library;

/// The driver's messages, and ours about it.
pub type Result<T> = std::result::Result<T, String>;

/// An address in a GPU's memory.
pub type Address = u64;
/// A `CUstream`, or another of the driver's opaque pointers.
pub type Handle = usize;

macro_rules! functions {
    ($($name:ident($($argument:ty),*);)+) => {
        #[expect(non_snake_case, reason = "the driver's names")]
        struct Functions {
            $($name: unsafe extern "C" fn($($argument),*) -> c_int,)+
            _library: Library,
        }

        impl Functions {
            fn load() -> std::result::Result<Self, libloading::Error> {
                // SAFETY: the library is NVIDIA's, whose cuda.h gives the functions these types. It outlives them.
                unsafe {
                    let library = Library::new("libcuda.so.1")?;
                    Ok(Self { $($name: *library.get(stringify!($name).as_bytes())?,)+ _library: library })
                }
            }
        }
    };
}

functions! {
    cuInit(c_uint);
    cuGetErrorString(c_int, &mut *const c_char);
    cuDeviceGetCount(&mut c_int);
    cuDeviceGet(&mut c_int, c_int);
    cuDeviceGetName(*mut u8, c_int, c_int);
    cuDeviceGetUuid(&mut [u8; 16], c_int);
    cuDevicePrimaryCtxRetain(&mut Handle, c_int);
    cuCtxPushCurrent_v2(Handle);
    cuCtxPopCurrent_v2(&mut Handle);
    cuCtxSynchronize();
    cuImportExternalMemory(&mut Handle, &MemoryDescriptor);
    cuExternalMemoryGetMappedBuffer(&mut Address, Handle, &BufferDescriptor);
    cuDestroyExternalMemory(Handle);
    cuMemFree_v2(Address);
    cuMemGetInfo_v2(&mut usize, &mut usize);
    cuMemcpyDtoDAsync_v2(Address, Address, usize, Handle);
}

/// `CUDA_EXTERNAL_MEMORY_HANDLE_DESC`.
#[repr(C)]
struct MemoryDescriptor {
    kind: c_uint,
    handle: MemoryHandle,
    size: u64,
    flags: c_uint,
    reserved: [c_uint; 16],
}

#[repr(C)]
union MemoryHandle {
    fd: c_int,
    _win32: [*const c_void; 2],
}

/// `CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD`.
const OPAQUE_FD: c_uint = 1;

/// `CUDA_EXTERNAL_MEMORY_BUFFER_DESC`.
#[repr(C)]
#[derive(Default)]
struct BufferDescriptor {
    offset: u64,
    size: u64,
    flags: c_uint,
    reserved: [c_uint; 16],
}

fn functions() -> Result<&'static Functions> {
    static LOADED: OnceLock<Result<Functions>> = OnceLock::new();
    let load = || Functions::load().map_err(|error| format!("the CUDA driver cannot be loaded: {error}"));
    LOADED.get_or_init(load).as_ref().map_err(Clone::clone)
}

/// Calls a function of the driver's. The caller answers for the arguments, as for any unsafe call.
macro_rules! cuda {
    ($name:ident($($argument:expr),*)) => {
        functions().and_then(|driver| check(driver, stringify!($name), (driver.$name)($($argument),*)))
    };
}

fn check(driver: &Functions, name: &str, status: c_int) -> Result<()> {
    if status == 0 {
        return Ok(());
    }
    let mut text = std::ptr::null();
    // SAFETY: on success `text` points to a static C string.
    let text = unsafe { ((driver.cuGetErrorString)(status, &mut text) == 0).then(|| CStr::from_ptr(text)) };
    Err(format!("{name} failed with CUDA error {status}: {}", text.unwrap_or_default().to_string_lossy()))
}

/// A GPU, as CUDA knows it.
pub struct Gpu {
    pub name: String,
    pub uuid: [u8; 16],
    device: c_int,
}

impl Gpu {
    /// In the order of PyTorch's device indices.
    pub fn all() -> Result<Vec<Self>> {
        let mut count = 0;
        // SAFETY: the driver writes only through the reference.
        unsafe { cuda!(cuInit(0)).and_then(|()| cuda!(cuDeviceGetCount(&mut count)))? };
        (0..count).map(Self::new).collect()
    }

    fn new(ordinal: c_int) -> Result<Self> {
        let (mut device, mut name, mut uuid) = (0, [0; 256], [0; 16]);
        // SAFETY: the driver writes only through the references, and to as much of `name` as there is.
        unsafe {
            cuda!(cuDeviceGet(&mut device, ordinal))?;
            cuda!(cuDeviceGetName(name.as_mut_ptr(), name.len() as c_int, device))?;
            cuda!(cuDeviceGetUuid(&mut uuid, device))?;
        }
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self { name, uuid, device })
    }

    /// The context that PyTorch uses too. It is kept for the rest of the process.
    pub fn primary_context(&self) -> Result<Context> {
        let mut context = 0;
        // SAFETY: `device` came from the driver.
        unsafe { cuda!(cuDevicePrimaryCtxRetain(&mut context, self.device))? };
        Ok(Context(context))
    }
}

#[derive(Clone, Copy)]
pub struct Context(Handle);

impl Context {
    /// Runs `work` with this context as the thread's, and then restores the one that PyTorch had there.
    fn enter<T>(self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        // SAFETY: the context is never released.
        unsafe { cuda!(cuCtxPushCurrent_v2(self.0))? };
        let result = work();
        // SAFETY: it pops what was pushed above.
        unsafe { cuda!(cuCtxPopCurrent_v2(&mut 0))? };
        result
    }

    /// The bytes of the GPU's memory that no program holds.
    pub fn free_bytes(self) -> Result<u64> {
        let mut free = 0;
        // SAFETY: the driver writes only through the references.
        self.enter(|| unsafe { cuda!(cuMemGetInfo_v2(&mut free, &mut 0)) })?;
        Ok(free as u64)
    }

    /// Maps `bytes` of memory that Vulkan has exported, which must be the size of its allocation.
    pub fn import(self, fd: OwnedFd, bytes: u64) -> Result<Mapping> {
        let handle = MemoryHandle { fd: fd.as_raw_fd() };
        let descriptor = MemoryDescriptor { kind: OPAQUE_FD, handle, size: bytes, flags: 0, reserved: [0; 16] };
        let (mut memory, mut address) = (0, 0);
        // SAFETY: the descriptors are laid out as in cuda.h. The driver checks the file and the size.
        self.enter(|| unsafe {
            cuda!(cuImportExternalMemory(&mut memory, &descriptor))?;
            // The driver now owns the file.
            _ = fd.into_raw_fd();
            let whole = BufferDescriptor { size: bytes, ..Default::default() };
            cuda!(cuExternalMemoryGetMappedBuffer(&mut address, memory, &whole))
                .inspect_err(|_| _ = cuda!(cuDestroyExternalMemory(memory)))
        })?;
        Ok(Mapping { context: self, memory, address })
    }

    /// Queues a copy on `stream`.
    ///
    /// # Safety
    ///
    /// The stream and both ranges must be this context's, and stay so until the copy has run.
    pub unsafe fn copy(self, target: Address, source: Address, bytes: u64, stream: Handle) -> Result<()> {
        // SAFETY: the caller's.
        self.enter(|| unsafe { cuda!(cuMemcpyDtoDAsync_v2(target, source, bytes as usize, stream)) })
    }
}

/// Vulkan's memory at an address of CUDA's.
pub struct Mapping {
    context: Context,
    memory: Handle,
    pub address: Address,
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: both came from `import`, and no copy uses them after the wait. If that fails, so has the context.
        _ = self.context.enter(|| unsafe {
            cuda!(cuCtxSynchronize())?;
            cuda!(cuMemFree_v2(self.address))?;
            cuda!(cuDestroyExternalMemory(self.memory))
        });
    }
}
