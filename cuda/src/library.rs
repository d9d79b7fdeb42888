//! Tables of C functions from libraries that are opened at run time.

/// Declares a struct of functions that return a status, and `of`, which finds them in a library and keeps it open.
macro_rules! functions {
    (struct $table:ident { $(fn $name:ident($($argument:ty),*);)+ }) => {
        #[expect(non_snake_case, reason = "they have their C names")]
        #[derive(Debug)]
        pub(crate) struct $table {
            $(pub $name: unsafe extern "system" fn($($argument),*) -> std::ffi::c_int),+
        }

        impl $table {
            /// # Safety
            ///
            /// The library's functions of these names must have these types.
            unsafe fn of(library: libloading::Library) -> Result<Self, libloading::Error> {
                // SAFETY: the caller vouches for the types, and the library is never closed.
                let table = unsafe { Self { $($name: *library.get(stringify!($name).as_bytes())?),+ } };
                std::mem::forget(library);
                Ok(table)
            }
        }
    };
}

pub(crate) use functions;
