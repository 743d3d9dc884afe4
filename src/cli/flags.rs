//! Flag tables and their parser. Parsing opens nothing.

use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::Path;
use std::str::FromStr;

use serde::de::{DeserializeOwned, IntoDeserializer};

use crate::error::{Error, Result, misuse};

#[derive(Clone, Copy)]
pub struct Flag {
    pub long: &'static str,
    pub short: Option<char>,
    /// The value's name in help, or its choices with `|` between them. None for a switch.
    pub value: Option<&'static str>,
    pub help: &'static str,
}

impl Flag {
    pub const fn switch(long: &'static str, help: &'static str) -> Self {
        Self { long, short: None, value: None, help }
    }

    pub const fn value(long: &'static str, value: &'static str, help: &'static str) -> Self {
        Self { long, short: None, value: Some(value), help }
    }

    pub const fn short(self, short: char) -> Self {
        Self { short: Some(short), ..self }
    }
}

impl Display for Flag {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "--{}", self.long)
    }
}

pub const HELP: Flag = Flag::switch("help", "Print this help.").short('h');
pub const VERSION: Flag = Flag::switch("version", "Print the version.").short('V');

pub struct Command {
    pub name: &'static str,
    pub summary: &'static str,
    pub operands: &'static str,
    /// Groups of flags, each under a heading.
    pub groups: &'static [(&'static str, &'static [&'static [Flag]])],
    pub run: fn(&Args) -> Result<()>,
}

impl Command {
    pub fn flags(&self) -> impl Iterator<Item = &'static Flag> {
        self.groups.iter().flat_map(|(_, tables)| tables.iter().copied().flatten()).chain(&[HELP, VERSION])
    }

    pub fn takes(&self, flag: &Flag) -> bool {
        self.flags().any(|own| own.long == flag.long)
    }
}

/// A parsed command line. Of a flag given twice, the last counts.
#[derive(Clone)]
pub struct Args {
    pub command: &'static Command,
    pub given: Vec<(Flag, OsString)>,
    pub operands: Vec<OsString>,
}

impl Args {
    pub fn parse(command: &'static Command, words: Vec<OsString>) -> Result<Self> {
        let mut args = Self { command, given: Vec::new(), operands: Vec::new() };
        let mut parser = lexopt::Parser::from_args(words);
        // `-d=` is the delimiter `=`, as in cut.
        parser.set_short_equals(false);
        while let Some(word) = parser.next().map_err(Error::usage)? {
            let flag = match word {
                lexopt::Arg::Value(operand) => {
                    args.operands.push(operand);
                    continue;
                }
                lexopt::Arg::Long(long) => command.flags().find(|flag| flag.long == long),
                lexopt::Arg::Short(short) => command.flags().find(|flag| flag.short == Some(short)),
            };
            let flag = flag.ok_or_else(|| Error::usage(word.unexpected()))?;
            let value = if flag.value.is_some() { parser.value().map_err(Error::usage)? } else { OsString::new() };
            // An unset shell variable must not come to mean the current folder, or no state.
            if value.is_empty() && flag.value.is_some() {
                misuse!("{flag} has an empty value");
            }
            args.given.push((*flag, value));
        }
        Ok(args)
    }

    pub fn all(&self, flag: &Flag) -> impl Iterator<Item = &OsStr> {
        let long = flag.long;
        self.given.iter().filter(move |(given, _)| given.long == long).map(|(_, value)| value.as_os_str())
    }

    pub fn remove(&mut self, flag: &Flag) {
        self.given.retain(|(given, _)| given.long != flag.long);
    }

    pub fn has(&self, flag: &Flag) -> bool {
        self.raw(flag).is_some()
    }

    pub fn raw(&self, flag: &Flag) -> Option<&OsStr> {
        self.all(flag).last()
    }

    pub fn path(&self, flag: &Flag) -> Option<&Path> {
        self.raw(flag).map(Path::new)
    }

    fn convert<T>(&self, flag: &Flag, convert: impl Fn(&str) -> std::result::Result<T, String>) -> Result<Option<T>> {
        let convert = |value: &OsStr| {
            let converted = value.to_str().map_or_else(|| Err("not UTF-8".into()), &convert);
            converted.map_err(|why| Error::usage(format_args!("{flag} {}: {why}", value.display())))
        };
        self.raw(flag).map(convert).transpose()
    }

    pub fn parsed<T: FromStr<Err: Display>>(&self, flag: &Flag) -> Result<Option<T>> {
        self.convert(flag, |text| text.parse().map_err(|why: T::Err| why.to_string()))
    }

    pub fn number<T: FromStr + PartialOrd + Display>(
        &self,
        flag: &Flag,
        range: RangeInclusive<T>,
    ) -> Result<Option<T>> {
        let wrong = || format!("expected a number from {} to {}", range.start(), range.end());
        self.convert(flag, |text| text.parse().ok().filter(|number| range.contains(number)).ok_or_else(wrong))
    }

    /// One of an enum's variants, by its serde name.
    pub fn choice<T: DeserializeOwned>(&self, flag: &Flag) -> Result<Option<T>> {
        let wrong = |_: serde::de::value::Error| {
            format!("expected one of {}", flag.value.unwrap_or_default().replace('|', ", "))
        };
        self.convert(flag, |text| T::deserialize(text.into_deserializer()).map_err(wrong))
    }

    /// A number of bytes, with an optional K, M, G or T for powers of 1,024.
    pub fn size(&self, flag: &Flag, range: RangeInclusive<u64>) -> Result<Option<u64>> {
        let parse = |text: &str| {
            let text = text.to_ascii_uppercase();
            let text = text.strip_suffix("IB").or(text.strip_suffix('B')).unwrap_or(&text);
            let power = text.chars().last().and_then(|unit| "KMGT".find(unit)).map_or(0, |index| index + 1);
            let number: f64 = text[..text.len() - power.min(1)].parse().ok()?;
            Some((number * (1u64 << (10 * power)) as f64) as u64).filter(|bytes| range.contains(bytes))
        };
        let (least, most) = (indicatif::HumanBytes(*range.start()), indicatif::HumanBytes(*range.end()));
        self.convert(flag, |text| {
            parse(text).ok_or_else(|| format!("expected a size such as 64M or 2G, from {least} to {most}"))
        })
    }

    /// Refuses a command line that has more than one of these flags.
    pub fn at_most_one(&self, flags: &[Flag]) -> Result<()> {
        let mut given = flags.iter().filter(|flag| self.has(flag));
        match (given.next(), given.next()) {
            (Some(one), Some(other)) => misuse!("{one} and {other} cannot be used together"),
            _ => Ok(()),
        }
    }

    /// Refuses `flag` without `needed`.
    pub fn needs(&self, flag: &Flag, needed: &Flag) -> Result<()> {
        if self.has(flag) && !self.has(needed) {
            misuse!("{flag} needs {needed}");
        }
        Ok(())
    }
}
