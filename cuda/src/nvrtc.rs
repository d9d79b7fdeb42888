//! Finding NVRTC, NVIDIA's compiler as a library, and compiling with it.

use std::ffi::{CString, c_char, c_int};
use std::fmt;
use std::path::{Path, PathBuf};
use std::ptr::null;

use libloading::Library;

use crate::driver::Handle;
use crate::error::{Error, Result};
use crate::library::functions;

/// Newest first.
const SYSTEM_NAMES: &[&str] = match cfg!(windows) {
    true => &["nvrtc64_130_0.dll", "nvrtc64_120_0.dll", "nvrtc64_112_0.dll"],
    false => &["libnvrtc.so", "libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2"],
};

/// WGSL allows division and square roots to be a little off, and the exact ones are several times as slow.
const OPTIONS: [&str; 4] = ["--std=c++17", "--prec-div=false", "--prec-sqrt=false", "-w"];

functions! {
    struct Functions {
        fn nvrtcVersion(*mut c_int, *mut c_int);
        fn nvrtcGetNumSupportedArchs(*mut c_int);
        fn nvrtcGetSupportedArchs(*mut u32);
        fn nvrtcCreateProgram(*mut Handle, *const c_char, *const c_char, c_int, *const *const c_char, *const *const c_char);
        fn nvrtcCompileProgram(Handle, c_int, *const *const c_char);
        fn nvrtcDestroyProgram(*mut Handle);
        fn nvrtcGetProgramLogSize(Handle, *mut usize);
        fn nvrtcGetProgramLog(Handle, *mut u8);
        fn nvrtcGetCUBINSize(Handle, *mut usize);
        fn nvrtcGetCUBIN(Handle, *mut u8);
        fn nvrtcGetPTXSize(Handle, *mut usize);
        fn nvrtcGetPTX(Handle, *mut u8);
    }
}

/// One version of the compiler.
#[derive(Debug)]
pub struct Nvrtc {
    functions: Functions,
    version: [c_int; 2],
    architectures: Vec<u32>,
}

/// What to compile for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// Machine code for cards of this architecture.
    Native(u32),
    /// PTX, which the driver compiles for any card from this architecture on.
    Portable(u32),
}

impl Nvrtc {
    /// Opens the first that it can of: `places`, those in `ANYOPS_NVRTC`, and the system's. A place is the library or
    /// its folder.
    pub fn find(places: &[PathBuf]) -> Result<Self> {
        let variable = std::env::var_os("ANYOPS_NVRTC").unwrap_or_default();
        let places = places.iter().cloned().chain(std::env::split_paths(&variable));
        let files = places.filter(|place| place.exists()).flat_map(|place| match place.is_dir() {
            true => libraries_in(&place, false),
            false => vec![place],
        });
        let mut failures = String::new();
        for path in files.chain(SYSTEM_NAMES.iter().map(PathBuf::from)) {
            match Self::open(&path) {
                Ok(nvrtc) => return Ok(nvrtc),
                Err(error) if path.exists() => failures += &format!(" ({}: {error})", path.display()),
                Err(_) => {}
            }
        }
        Err(Error::other(format_args!(
            "NVRTC 11.2 or later was not found{failures}. Install it with `pip install nvidia-cuda-nvrtc` (for a \
             driver before CUDA 13, nvidia-cuda-nvrtc-cu12) or with the CUDA toolkit, and set ANYOPS_NVRTC to the \
             folder that holds {}",
            if cfg!(windows) { "nvrtc64_*.dll" } else { "libnvrtc.so.*" }
        )))
    }

    fn open(path: &Path) -> Result<Self, libloading::Error> {
        // SAFETY: the caller named this library as NVRTC, and the types are those of nvrtc.h. The calls write one
        // number each, and then as many as the last one said.
        unsafe {
            // NVRTC opens its other half by name, which the loader would not find in a wheel's folder.
            for builtins in path.parent().map(|folder| libraries_in(folder, true)).unwrap_or_default() {
                std::mem::forget(Library::new(builtins));
            }
            let functions = Functions::of(Library::new(path)?)?;
            let (mut major, mut minor, mut count) = (0, 0, 0);
            (functions.nvrtcVersion)(&mut major, &mut minor);
            (functions.nvrtcGetNumSupportedArchs)(&mut count);
            let mut architectures = vec![0; count as usize];
            (functions.nvrtcGetSupportedArchs)(architectures.as_mut_ptr());
            Ok(Self { functions, version: [major, minor], architectures })
        }
    }

    /// The architectures that it knows, oldest first, as in `sm_90`.
    pub fn architectures(&self) -> &[u32] {
        &self.architectures
    }

    /// The best that this version can make for a card.
    pub fn target(&self, card: u32) -> Result<Target> {
        match self.architectures.iter().copied().filter(|&known| known <= card).max() {
            Some(known) if known == card => Ok(Target::Native(card)),
            Some(known) => Ok(Target::Portable(known)),
            None => Err(Error::other(format_args!(
                "{self} is too new for a card of architecture sm_{card}. Set ANYOPS_NVRTC to an older one's folder"
            ))),
        }
    }

    /// All that decides what [`compile`](Self::compile) gives.
    pub(crate) fn key(&self, source: &str, target: Target) -> String {
        format!("{self} {target:?} {OPTIONS:?}\n{source}")
    }

    /// An image for the driver to load.
    pub fn compile(&self, source: &str, target: Target) -> Result<Vec<u8>> {
        let nvrtc = &self.functions;
        let (architecture, size_of_image, image) = match target {
            Target::Native(number) => (format!("-arch=sm_{number}"), nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN),
            Target::Portable(number) => (format!("-arch=compute_{number}"), nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX),
        };
        let in_c = |text: &str| CString::new(text).map_err(Error::other);
        let source = in_c(source)?;
        let options = OPTIONS.into_iter().chain([&*architecture]).map(in_c).collect::<Result<Vec<_>>>()?;
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let mut program = 0;
        // SAFETY: the strings outlive the program, and each text is fetched into as many bytes as NVRTC asked for.
        let (status, bytes) = unsafe {
            let mut status = (nvrtc.nvrtcCreateProgram)(&mut program, source.as_ptr(), null(), 0, null(), null());
            if status == 0 {
                status = (nvrtc.nvrtcCompileProgram)(program, options.len() as c_int, options.as_ptr());
            }
            let (size_of, fetch) = if status == 0 {
                (size_of_image, image)
            } else {
                (nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
            };
            let mut size = 0;
            size_of(program, &mut size);
            let mut bytes = vec![0; size];
            fetch(program, bytes.as_mut_ptr());
            (nvrtc.nvrtcDestroyProgram)(&mut program);
            (status, bytes)
        };
        if status != 0 {
            let log = String::from_utf8_lossy(&bytes);
            return Err(Error::other(format_args!(
                "{self} gave error {status}: {}",
                log.trim_end_matches(['\0', '\n'])
            )));
        }
        Ok(bytes)
    }
}

impl fmt::Display for Nvrtc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "NVRTC {}.{}", self.version[0], self.version[1])
    }
}

/// NVRTC's libraries in a folder, or those of its built-in functions, newest first. PyTorch adds a hash to some names.
fn libraries_in(folder: &Path, builtins: bool) -> Vec<PathBuf> {
    let is_wanted = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.trim_start_matches("lib").starts_with("nvrtc")
            && (name.contains(".so") || name.ends_with(".dll"))
            && !name.contains(".alt.")
            && name.contains("builtins") == builtins
    };
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut found: Vec<_> = entries.map(|entry| entry.path()).filter(is_wanted).collect();
    found.sort_by(|a, b| b.cmp(a));
    found
}
