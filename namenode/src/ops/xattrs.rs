//! Extended attributes, and who may see and change those of each namespace.

use staddle_config::AttributeSettings;
use staddle_proto::hadoop::x_attr_proto::XAttrNamespaceProto as Space;
use staddle_proto::hadoop::{XAttrProto, XAttrSetFlagProto};

use super::access::STICKY;
use super::acls::found;
use super::{Access, Failure, Fault, Outcome, Reading, Writing};
use crate::edits::Edit;
use crate::namespace::{Inode, XAttr};

/// The one attribute of the security namespace that clients may use.
const UNREADABLE: &str = "hdfs.unreadable.by.superuser";
const RAW_PREFIX: &str = "/.reserved/raw";

impl Writing<'_> {
    /// `flags` are the bits of `XAttrSetFlagProto`.
    pub fn set_xattr(&mut self, path: &str, xattr: &XAttrProto, flags: u32) -> Outcome<()> {
        let (view, name, value) = (self.read(), &xattr.name, xattr.value());
        view.check_xattrs_enabled()?;
        let AttributeSettings { xattr_bytes, xattrs_per_inode, .. } = view.state.settings.attributes;
        let bytes = name.len() + value.len();
        if bytes > xattr_bytes {
            return Err(Failure::IllegalArgument.because(format!(
                "The XAttr is too big. The maximum combined size of the name and value is {xattr_bytes}, \
                 but the total size is {bytes}"
            )));
        }
        let inode = view.changeable(path, xattr)?;
        let held = inode.profile().xattrs;
        let exists = held.iter().any(|old| old.is_named(xattr.namespace, name));
        check_flags(name, exists, flags)?;

        // HDFS counts only the user and trusted ones. Raw ones get the same room again.
        let group = |namespace: i32| if namespace == Space::Trusted as i32 { 0 } else { namespace };
        let alike = held.iter().filter(|old| group(old.namespace) == group(xattr.namespace)).count();
        if is_unreadable(xattr.namespace, name) {
            if inode.is_directory() {
                return Err(Failure::Io.because(format!("Can only set 'security.{UNREADABLE}' on a file.")));
            }
        } else if alike + usize::from(!exists) > xattrs_per_inode {
            return Err(Failure::Io.because(format!(
                "Cannot add additional XAttr to inode, would exceed limit of {xattrs_per_inode}"
            )));
        }
        let xattr = XAttr { namespace: xattr.namespace, name: name.as_str().into(), value: value.into() };
        self.commit(Edit::SetXAttr { inode: inode.id(), xattr })
    }

    pub fn remove_xattr(&mut self, path: &str, xattr: &XAttrProto) -> Outcome<()> {
        self.read().check_xattrs_enabled()?;
        let inode = self.read().changeable(path, xattr)?;
        let (held, namespace, name) = (inode.profile().xattrs, xattr.namespace, &xattr.name);
        if is_unreadable(namespace, name) && !held.is_empty() {
            let message = format!("The xattr 'security.{UNREADABLE}' can not be deleted.");
            return Err(Failure::AccessDenied.because(message));
        }
        if !held.iter().any(|old| old.is_named(namespace, name)) {
            return Err(Failure::Io.because("No matching attributes found for remove operation"));
        }
        self.commit(Edit::RemoveXAttr { inode: inode.id(), namespace, name })
    }
}

impl<'a> Reading<'a> {
    /// Those that `wanted` names, or all that the user may see if it is empty.
    pub fn xattrs(self, path: &str, wanted: &[XAttrProto]) -> Outcome<Vec<XAttrProto>> {
        self.check_xattrs_enabled()?;
        wanted.iter().try_for_each(|xattr| self.check_namespace(path, xattr))?;
        let inode = found(self.resolve(path)?)?;
        self.user().check(inode, Access::READ)?;
        let held = inode.profile().xattrs;
        if wanted.is_empty() {
            let visible = held.iter().filter(|xattr| self.is_visible(path, xattr.namespace, &xattr.name));
            return Ok(visible.map(Into::into).collect());
        }
        // A name that is asked for twice is answered once, so that a small call cannot get a huge reply.
        let mut places = Vec::new();
        for xattr in wanted {
            let place =
                held.iter().position(|old| old.is_named(xattr.namespace, &xattr.name)).ok_or_else(|| {
                    Failure::XAttrNotFound.because("At least one of the attributes provided was not found.")
                })?;
            places.extend((!places.contains(&place)).then_some(place));
        }
        Ok(places.into_iter().map(|place| (&held[place]).into()).collect())
    }

    pub(super) fn check_readable_by_superuser(self, file: Inode<'_>) -> Outcome<()> {
        let is_marked = file.profile().xattrs.iter().any(|xattr| is_unreadable(xattr.namespace, &xattr.name));
        if !(is_marked && self.user().is_superuser && self.state.settings.permissions.enabled) {
            return Ok(());
        }
        Err(Failure::AccessDenied.because(format!(
            "Access is denied for {} since the superuser is not allowed to perform this operation.",
            self.user().name
        )))
    }

    /// The inode, if the user may set or remove this attribute on it.
    fn changeable(self, path: &str, xattr: &XAttrProto) -> Outcome<Inode<'a>> {
        self.check_namespace(path, xattr)?;
        let (inode, user) = (found(self.resolve(path)?)?, self.user());
        match xattr.namespace() {
            _ if user.is_unchecked => {}
            Space::User if inode.is_directory() && inode.profile().mode & STICKY != 0 => {
                user.check_owner(inode)?
            }
            Space::User => user.check(inode, Access::WRITE)?,
            // Only a superuser gets this far with a trusted one, or with a raw path. Anybody may set the security one.
            _ => {}
        }
        Ok(inode)
    }

    fn is_visible(self, path: &str, namespace: i32, name: &str) -> bool {
        match Space::try_from(namespace) {
            Ok(Space::User) => true,
            Ok(Space::Trusted) => self.user().is_superuser,
            Ok(Space::Raw) => path.starts_with(RAW_PREFIX),
            _ => is_unreadable(namespace, name),
        }
    }

    fn check_namespace(self, path: &str, xattr: &XAttrProto) -> Outcome<()> {
        let message = if !self.is_visible(path, xattr.namespace, &xattr.name) {
            let space = Space::try_from(xattr.namespace).map_or("unknown", |space| space.as_str_name());
            format!("User doesn't have permission for xattr: {}.{}", space.to_lowercase(), xattr.name)
        } else if is_unreadable(xattr.namespace, &xattr.name) && xattr.value.is_some() {
            format!(
                "Attempt to set a value for 'security.{UNREADABLE}'. Values are not allowed for this xattr."
            )
        } else {
            return Ok(());
        };
        Err(Failure::AccessDenied.because(message))
    }

    fn check_xattrs_enabled(self) -> Outcome<()> {
        if self.state.settings.attributes.xattrs {
            return Ok(());
        }
        Err(Failure::Io.because(format!(
            "The XAttr operation has been rejected.  Support for XAttrs has been disabled by setting {} to false.",
            AttributeSettings::XATTRS_KEY
        )))
    }
}

fn is_unreadable(namespace: i32, name: &str) -> bool {
    namespace == Space::Security as i32 && name == UNREADABLE
}

fn check_flags(name: &str, exists: bool, flags: u32) -> Result<(), Fault> {
    let [create, replace] = [XAttrSetFlagProto::XattrCreate, XAttrSetFlagProto::XattrReplace]
        .map(|flag| flags & flag as u32 != 0);
    let problem = match exists {
        _ if !create && !replace => return Err(Failure::IllegalArgument.because("A flag must be specified.")),
        true if !replace => "already exists. The REPLACE",
        false if !create => "does not exist. The CREATE",
        _ => return Ok(()),
    };
    Err(Failure::Io.because(format!("XAttr: {name} {problem} flag must be specified.")))
}
