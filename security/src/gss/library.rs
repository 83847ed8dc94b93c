//! The system's GSSAPI library, loaded at first use, behind handles that free themselves.
//!
//! The declarations follow RFC 2744, and MIT's extension for credential stores.
#![allow(unsafe_code)]

use std::{
    ffi::{CStr, c_char, c_int, c_void},
    ptr::{null, null_mut},
    slice,
    sync::LazyLock,
};

use super::GssError;

const FILE: &str = "libgssapi_krb5.so.2";

const COMPLETE: u32 = 0;
const CONTINUE_NEEDED: u32 = 1;
const INDEFINITE: u32 = u32::MAX;
const GSS_CODE: c_int = 1;
const MECHANISM_CODE: c_int = 2;

const MUTUAL_FLAG: u32 = 2;
const REPLAY_FLAG: u32 = 4;
const SEQUENCE_FLAG: u32 = 8;
const CONFIDENTIALITY_FLAG: u32 = 16;
const INTEGRITY_FLAG: u32 = 32;
const ANONYMOUS_FLAG: u32 = 64;

const KERBEROS_BYTES: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";
/// Windows offers Kerberos under this one too.
const MICROSOFT_KERBEROS_BYTES: &[u8] = b"\x2a\x86\x48\x82\xf7\x12\x01\x02\x02";

pub static KERBEROS: Oid = Oid::new(KERBEROS_BYTES);
pub static SPNEGO: Oid = Oid::new(b"\x2b\x06\x01\x05\x05\x02");
/// The kind of name that is a Kerberos principal, taken as it is.
pub static PRINCIPAL_NAME: Oid = Oid::new(b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01");
/// `service@host`, which the library resolves as `krb5.conf` says.
pub static SERVICE_NAME: Oid = Oid::new(b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x01\x04");

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Oid {
    length: u32,
    bytes: *const u8,
}

// SAFETY: it points at constant bytes.
unsafe impl Sync for Oid {}

impl Oid {
    const fn new(bytes: &'static [u8]) -> Self {
        Self { length: bytes.len() as u32, bytes: bytes.as_ptr() }
    }
}

#[repr(C)]
struct OidSet {
    count: usize,
    elements: *const Oid,
}

#[repr(C)]
struct StoreEntry {
    key: *const c_char,
    value: *const c_char,
}

#[repr(C)]
struct Store {
    count: u32,
    elements: *const StoreEntry,
}

#[repr(C)]
struct Buffer {
    length: usize,
    bytes: *mut u8,
}

impl Buffer {
    /// For the library to read.
    fn lend(bytes: &[u8]) -> Self {
        Self { length: bytes.len(), bytes: bytes.as_ptr().cast_mut() }
    }

    /// For a token from the other side, which MIT's library rearranges in place as it reads.
    fn lend_mut(bytes: &mut [u8]) -> Self {
        Self { length: bytes.len(), bytes: bytes.as_mut_ptr() }
    }
}

type Handle = *mut c_void;

/// Each takes a place for the minor status first, and returns the major one.
macro_rules! functions {
    ($($name:ident($($argument:ty),+);)+) => {
        struct Library {
            $($name: unsafe extern "C" fn(*mut u32, $($argument),+) -> u32,)+
            _loaded: libloading::Library,
        }

        fn load() -> Result<Library, libloading::Error> {
            // SAFETY: the library's initializers ask nothing of us, the types are those of its header, and the
            // pointers live beside the handle that keeps it loaded.
            unsafe {
                let loaded = libloading::Library::new(FILE)?;
                skip_destructors(&loaded);
                Ok(Library { $($name: *loaded.get(stringify!($name))?,)+ _loaded: loaded })
            }
        }
    };
}

functions! {
    gss_import_name(*const Buffer, *const Oid, *mut Handle);
    gss_canonicalize_name(Handle, *const Oid, *mut Handle);
    gss_display_name(Handle, *mut Buffer, *mut *const Oid);
    gss_release_name(*mut Handle);
    gss_acquire_cred_from(Handle, u32, *const OidSet, c_int, *const Store, *mut Handle, *mut Handle, *mut u32);
    gss_inquire_cred(Handle, *mut Handle, *mut u32, *mut c_int, *mut Handle);
    gss_release_cred(*mut Handle);
    gss_init_sec_context(
        Handle, *mut Handle, Handle, *const Oid, u32, u32, Handle, *mut Buffer, *mut *const Oid, *mut Buffer, *mut u32,
        *mut u32
    );
    gss_accept_sec_context(
        *mut Handle, Handle, *mut Buffer, Handle, *mut Handle, *mut *const Oid, *mut Buffer, *mut u32, *mut u32,
        *mut Handle
    );
    gss_inquire_context(Handle, *mut Handle, *mut Handle, *mut u32, *mut *const Oid, *mut u32, *mut c_int, *mut c_int);
    gss_delete_sec_context(*mut Handle, *mut Buffer);
    gss_wrap(Handle, c_int, u32, *const Buffer, *mut c_int, *mut Buffer);
    gss_unwrap(Handle, *mut Buffer, *mut Buffer, *mut c_int, *mut u32);
    gss_release_buffer(*mut Buffer);
    gss_display_status(u32, c_int, *const Oid, *mut u32, *mut Buffer);
}

/// At exit the library destroys its locks, and aborts the process if another thread then uses one. Such a thread may be
/// waiting for a KDC, so it cannot be waited for. Rust has flushed its output by then.
fn skip_destructors(loaded: &libloading::Library) {
    type Handler = extern "C" fn(c_int, *mut c_void);
    unsafe extern "C" {
        safe fn _exit(status: c_int) -> !;
    }
    extern "C" fn leave(status: c_int, _: *mut c_void) {
        _exit(status)
    }
    // SAFETY: this is the type of glibc's `on_exit`, and the handler ignores its pointer.
    unsafe {
        if let Ok(on_exit) = loaded.get::<unsafe extern "C" fn(Handler, *mut c_void) -> c_int>("on_exit") {
            on_exit(leave, null_mut());
        }
    }
}

fn library() -> Result<&'static Library, GssError> {
    static LIBRARY: LazyLock<Result<Library, GssError>> = LazyLock::new(|| {
        load().map_err(|error| {
            let cause =
                std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
            GssError(
                format!("Kerberos needs MIT's {FILE} (in libgssapi-krb5-2 or krb5-libs): {cause}").into(),
            )
        })
    });
    LIBRARY.as_ref().map_err(Clone::clone)
}

impl Library {
    /// Runs a function, and returns whether it is complete. Any warning, such as of a replayed token, is an error.
    fn run(&'static self, function: impl FnOnce(*mut u32) -> u32) -> Result<bool, GssError> {
        let mut minor = 0;
        match function(&raw mut minor) {
            COMPLETE => Ok(true),
            CONTINUE_NEEDED => Ok(false),
            major => {
                // The mechanism's words say more, if it has any.
                let detail = (minor != 0).then(|| self.describe(minor, MECHANISM_CODE));
                let detail = detail.filter(|text| !["", "Success", "Unknown error"].contains(&text.as_str()));
                Err(GssError(detail.unwrap_or_else(|| self.describe(major, GSS_CODE)).into()))
            }
        }
    }

    /// The library keeps details for each thread, so this must follow the failure at once.
    fn describe(&'static self, status: u32, kind: c_int) -> String {
        let mut text = Output::new(self);
        // SAFETY: every pointer is to a live value, and the mechanism may be null.
        unsafe { (self.gss_display_status)(&mut 0, status, kind, null(), &mut 0, &mut text.buffer) };
        // It may quote a stranger's ticket.
        String::from_utf8_lossy(text.bytes()).replace(char::is_control, " ").trim().to_owned()
    }
}

/// Bytes that the library allocates.
struct Output {
    library: &'static Library,
    buffer: Buffer,
}

impl Output {
    fn new(library: &'static Library) -> Self {
        Self { library, buffer: Buffer { length: 0, bytes: null_mut() } }
    }

    fn bytes(&self) -> &[u8] {
        if self.buffer.bytes.is_null() {
            return &[];
        }
        // SAFETY: the library filled in both, and the bytes last until `drop`.
        unsafe { slice::from_raw_parts(self.buffer.bytes, self.buffer.length) }
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        // SAFETY: it is empty, or the library's own.
        unsafe { (self.library.gss_release_buffer)(&mut 0, &mut self.buffer) };
    }
}

macro_rules! handles {
    ($($name:ident: $release:ident($($more:expr)?);)+) => {$(
        pub struct $name {
            library: &'static Library,
            handle: Handle,
        }

        // SAFETY: a handle belongs to no thread.
        unsafe impl Send for $name {}
        // SAFETY: what is done through a shared reference only reads, or takes the library's own lock.
        unsafe impl Sync for $name {}

        impl $name {
            fn null(library: &'static Library) -> Self {
                Self { library, handle: null_mut() }
            }
        }

        impl Drop for $name {
            fn drop(&mut self) {
                if !self.handle.is_null() {
                    // SAFETY: the library made the handle, and nothing else has it.
                    unsafe { (self.library.$release)(&mut 0, &mut self.handle $(, $more)?) };
                }
            }
        }
    )+};
}

handles! {
    Name: gss_release_name();
    Keys: gss_release_cred();
    Session: gss_delete_sec_context(null_mut());
}

impl Name {
    pub fn import(text: &str, kind: &'static Oid) -> Result<Self, GssError> {
        let library = library()?;
        let (text, mut name) = (Buffer::lend(text.as_bytes()), Self::null(library));
        // SAFETY: every pointer is to a live value, and the text is only read.
        library.run(|minor| unsafe { (library.gss_import_name)(minor, &text, kind, &mut name.handle) })?;
        Ok(name)
    }

    /// With the default realm, if it had none.
    pub fn canonical(&self) -> Result<Self, GssError> {
        let library = self.library;
        let mut name = Self::null(library);
        // SAFETY: the handle is valid, and every pointer is to a live value.
        library.run(|minor| unsafe {
            (library.gss_canonicalize_name)(minor, self.handle, &KERBEROS, &mut name.handle)
        })?;
        Ok(name)
    }

    pub fn text(&self) -> Result<String, GssError> {
        let library = self.library;
        let mut text = Output::new(library);
        // SAFETY: a null handle is refused, and the name's kind need not be asked for.
        library.run(|minor| unsafe {
            (library.gss_display_name)(minor, self.handle, &mut text.buffer, null_mut())
        })?;
        String::from_utf8(text.bytes().to_vec()).map_err(|_| GssError("a principal is not UTF-8".into()))
    }
}

#[derive(Clone, Copy)]
pub enum Usage {
    Initiate = 1,
    Accept = 2,
}

impl Keys {
    /// `store` says where they are. With a client keytab, the library gets a ticket if it has none, or one past half its life.
    pub fn acquire(
        name: Option<&Name>,
        mechanisms: &[&'static Oid],
        usage: Usage,
        store: &[(&CStr, &CStr)],
    ) -> Result<Self, GssError> {
        let library = library()?;
        let mechanisms = Vec::from_iter(mechanisms.iter().map(|&&oid| oid));
        let mechanisms = OidSet { count: mechanisms.len(), elements: mechanisms.as_ptr() };
        let entries = Vec::from_iter(
            store.iter().map(|(key, value)| StoreEntry { key: key.as_ptr(), value: value.as_ptr() }),
        );
        let store = Store { count: entries.len() as u32, elements: entries.as_ptr() };
        let store = if entries.is_empty() { null() } else { &raw const store };
        let (name, mut keys) = (name.map_or(null_mut(), |name| name.handle), Self::null(library));
        // SAFETY: the sets point into vectors and strings that outlive the call, and the nulls are optional.
        library.run(|minor| unsafe {
            let (usage, out) = (usage as c_int, &raw mut keys.handle);
            (library.gss_acquire_cred_from)(
                minor,
                name,
                INDEFINITE,
                &mechanisms,
                usage,
                store,
                out,
                null_mut(),
                null_mut(),
            )
        })?;
        Ok(keys)
    }

    pub fn name(&self) -> Result<Name, GssError> {
        let library = self.library;
        let mut name = Name::null(library);
        // SAFETY: the handle is valid, and the nulls are optional.
        library.run(|minor| unsafe {
            (library.gss_inquire_cred)(
                minor,
                self.handle,
                &mut name.handle,
                null_mut(),
                null_mut(),
                null_mut(),
            )
        })?;
        Ok(name)
    }
}

/// The token for the other side, which may be empty, and whether this side is done.
type Stepped = (Vec<u8>, bool);

impl Session {
    pub fn new() -> Result<Self, GssError> {
        library().map(Self::null)
    }

    /// The server must prove itself too, and is given no ticket to act with.
    pub fn initiate(
        &mut self,
        keys: &Keys,
        target: &Name,
        mechanism: &'static Oid,
        input: &[u8],
    ) -> Result<Stepped, GssError> {
        const FLAGS: u32 = MUTUAL_FLAG | REPLAY_FLAG | SEQUENCE_FLAG | CONFIDENTIALITY_FLAG | INTEGRITY_FLAG;
        let library = self.library;
        let (mut input, mut output) = (input.to_vec(), Output::new(library));
        let mut input = Buffer::lend_mut(&mut input);
        // SAFETY: the handles are valid, or null for a new session; the buffers are live; the nulls are optional.
        let is_complete = library.run(|minor| unsafe {
            (library.gss_init_sec_context)(
                minor,
                keys.handle,
                &mut self.handle,
                target.handle,
                mechanism,
                FLAGS,
                0,
                null_mut(),
                &mut input,
                null_mut(),
                &mut output.buffer,
                null_mut(),
                null_mut(),
            )
        })?;
        Ok((output.bytes().to_vec(), is_complete))
    }

    pub fn accept(&mut self, keys: &Keys, input: &[u8]) -> Result<Stepped, GssError> {
        let library = self.library;
        let (mut input, mut output) = (input.to_vec(), Output::new(library));
        let (mut input, mut mechanism, mut flags) = (Buffer::lend_mut(&mut input), null::<Oid>(), 0);
        // SAFETY: as in `initiate`.
        let is_complete = library.run(|minor| unsafe {
            (library.gss_accept_sec_context)(
                minor,
                &mut self.handle,
                keys.handle,
                &mut input,
                null_mut(),
                null_mut(),
                &mut mechanism,
                &mut output.buffer,
                &mut flags,
                null_mut(),
                null_mut(),
            )
        })?;
        if is_complete {
            // SAFETY: it is null, or an identifier that the library keeps for at least as long as the session.
            let mechanism = unsafe {
                mechanism.as_ref().map(|oid| slice::from_raw_parts(oid.bytes, oid.length as usize))
            };
            // SPNEGO would also settle on NTLM, where a plug-in for that is installed.
            if !matches!(mechanism, Some(KERBEROS_BYTES | MICROSOFT_KERBEROS_BYTES))
                || flags & ANONYMOUS_FLAG != 0
            {
                return Err(GssError("the client is anonymous, or did not use Kerberos".into()));
            }
        }
        Ok((output.bytes().to_vec(), is_complete))
    }

    /// The client's and the server's.
    pub fn names(&self) -> Result<(Name, Name), GssError> {
        let library = self.library;
        let (mut client, mut server) = (Name::null(library), Name::null(library));
        // SAFETY: a null handle is refused, and the other nulls are optional.
        library.run(|minor| unsafe {
            let (client, server) = (&raw mut client.handle, &raw mut server.handle);
            (library.gss_inquire_context)(
                minor,
                self.handle,
                client,
                server,
                null_mut(),
                null_mut(),
                null_mut(),
                null_mut(),
                null_mut(),
            )
        })?;
        Ok((client, server))
    }

    /// Appends the token, and returns whether it is encrypted.
    pub fn wrap(&mut self, encrypts: bool, plain: &[u8], out: &mut Vec<u8>) -> Result<bool, GssError> {
        let library = self.library;
        let (plain, mut token, mut is_encrypted) = (Buffer::lend(plain), Output::new(library), 0);
        // SAFETY: a null handle is refused, the buffers are live, and the message is only read.
        library.run(|minor| unsafe {
            (library.gss_wrap)(
                minor,
                self.handle,
                encrypts.into(),
                0,
                &plain,
                &mut is_encrypted,
                &mut token.buffer,
            )
        })?;
        out.extend_from_slice(token.bytes());
        Ok(is_encrypted != 0)
    }

    /// Appends the message, and returns whether it was encrypted.
    pub fn unwrap(&mut self, token: &[u8], out: &mut Vec<u8>) -> Result<bool, GssError> {
        let library = self.library;
        let (mut token, mut plain, mut was_encrypted) = (token.to_vec(), Output::new(library), 0);
        let mut token = Buffer::lend_mut(&mut token);
        // SAFETY: a null handle is refused, the buffers are live, and the quality need not be asked for.
        library.run(|minor| unsafe {
            (library.gss_unwrap)(
                minor,
                self.handle,
                &mut token,
                &mut plain.buffer,
                &mut was_encrypted,
                null_mut(),
            )
        })?;
        out.extend_from_slice(plain.bytes());
        Ok(was_encrypted != 0)
    }
}
