//! `-getfattr` and `-setfattr`.

use anyhow::{Result, ensure};
use staddle_client::notation::{Encoding, attribute_name, parse_attribute, parse_value};
use staddle_proto::hadoop::{
    GetXAttrsRequestProto, GetXAttrsResponseProto, RemoveXAttrRequestProto, SetXAttrRequestProto, XAttrProto,
    XAttrSetFlagProto,
};

use super::{
    flags::{misuse, take_option, take_word},
    place::Place,
    shell::Shell,
    walk::Walk,
};

/// The one attribute that is named, or all that the user may see.
pub async fn fetch(place: &Place, wanted: Option<XAttrProto>) -> Result<Vec<XAttrProto>> {
    let request = GetXAttrsRequestProto { src: place.path.clone(), x_attrs: wanted.into_iter().collect() };
    let answer: GetXAttrsResponseProto =
        place.hdfs("an extended attribute")?.call("getXAttrs", &request).await?;
    Ok(in_java_order(answer.x_attrs))
}

/// Creates or replaces it.
pub async fn store(place: &Place, attribute: XAttrProto) -> Result<()> {
    let flag = Some(XAttrSetFlagProto::XattrCreate as u32 | XAttrSetFlagProto::XattrReplace as u32);
    place
        .change("setXAttr", &SetXAttrRequestProto { src: place.path.clone(), x_attr: Some(attribute), flag })
        .await
}

/// Hadoop's shell prints them in the order of a `HashMap`, which Java fixes by the names alone.
fn in_java_order(mut attributes: Vec<XAttrProto>) -> Vec<XAttrProto> {
    let buckets = (attributes.len() * 4).div_ceil(3).next_power_of_two().max(16);
    attributes.sort_by_cached_key(|attribute| {
        let hash = attribute_name(attribute)
            .encode_utf16()
            .fold(0u32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
        (hash ^ hash >> 16) as usize % buckets
    });
    attributes
}

fn named(name: &str) -> Result<XAttrProto> {
    parse_attribute(name).map_err(|error| misuse(error.message))
}

fn check_one_path(words: &[String]) -> Result<()> {
    ensure!(!words.is_empty(), misuse("<path> is missing."));
    ensure!(words.len() == 1, misuse("Too many arguments."));
    Ok(())
}

pub async fn get(shell: &Shell, mut words: Vec<String>) -> Result<()> {
    let name = take_option(&mut words, "-n")?;
    let encoding = take_option(&mut words, "-e")?.unwrap_or_else(|| "text".into());
    let encoding = Encoding::named(&encoding)
        .ok_or_else(|| misuse(format!("Invalid/unsupported encoding option specified: {encoding}")))?;
    let [descends, shows_all] = ["-R", "-d"].map(|flag| take_word(&mut words, |word| word == flag).is_some());
    ensure!(shows_all || name.is_some(), misuse("Must specify '-n name' or '-d' option."));
    check_one_path(&words)?;
    let name = name.filter(|_| !shows_all);
    Walk::pipelined(shell)
        .descending(descends)
        .operands(&words, async |item, output| {
            item.existing()?;
            output.line(format_args!("# file: {}", item.shown));
            for attribute in fetch(&item.place, name.as_deref().map(named).transpose()?).await? {
                let name = name.clone().unwrap_or_else(|| attribute_name(&attribute));
                match attribute.value() {
                    [] => output.line(name),
                    value => output.line(format_args!("{name}={}", encoding.encode(value))),
                }
            }
            Ok(())
        })
        .await
}

pub async fn set(shell: &Shell, mut words: Vec<String>) -> Result<()> {
    let to_set = take_option(&mut words, "-n")?;
    let value = take_option(&mut words, "-v")?.as_deref().map(parse_value).transpose()?;
    let to_remove = take_option(&mut words, "-x")?;
    ensure!(
        to_set.is_none() || to_remove.is_none(),
        misuse("Can not specify both '-n name' and '-x name' option.")
    );
    let name = to_set
        .as_ref()
        .or(to_remove.as_ref())
        .ok_or_else(|| misuse("Must specify '-n name' or '-x name' option."))?;
    check_one_path(&words)?;
    Walk::pipelined(shell)
        .operands(&words, async |item, _| {
            item.existing()?;
            if to_set.is_some() {
                return store(&item.place, XAttrProto { value: value.clone(), ..named(name)? }).await;
            }
            let request =
                RemoveXAttrRequestProto { src: item.place.path.clone(), x_attr: Some(named(name)?) };
            item.place.change("removeXAttr", &request).await
        })
        .await
}
