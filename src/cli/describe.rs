//! A flag table as help, as a section of a man page, and as shell completions.

use super::flags::{Command, Flag, HELP, VERSION};

fn groups(command: &Command) -> impl Iterator<Item = (&'static str, Vec<&'static Flag>)> {
    let last = command.groups.len().saturating_sub(1);
    command.groups.iter().enumerate().map(move |(index, (heading, tables))| {
        let standard: &[Flag] = if index == last { &[HELP, VERSION] } else { &[] };
        (*heading, tables.iter().copied().flatten().chain(standard).collect())
    })
}

fn spelling(flag: &Flag) -> String {
    flag.short.map_or(flag.to_string(), |short| format!("-{short}, {flag}"))
}

fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < width => *line += &format!(" {word}"),
            _ => lines.push(word.into()),
        }
    }
    lines
}

pub fn help(command: &Command) -> String {
    let mut text = format!("{}: {}\n\nUsage: {0} {}\n", command.name, command.summary, command.operands);
    for (heading, flags) in groups(command) {
        text += &format!("\n{heading}:\n");
        for flag in flags {
            text += format!("  {} {}", spelling(flag), flag.value.unwrap_or_default()).trim_end();
            wrap(flag.help, 72).iter().for_each(|line| text += &format!("\n        {line}"));
            text.push('\n');
        }
    }
    text + &format!("\nThe manual: dedupipe manual {}\n", command.name.replace(' ', "-"))
}

/// The body of a man page's OPTIONS section.
pub fn roff(command: &Command) -> String {
    let escape = |text: &str| text.replace('\\', "\\e").replace('-', "\\-");
    let mut text = String::new();
    for (heading, flags) in groups(command) {
        text += &format!(".SS {heading}\n");
        for flag in flags {
            let value = flag.value.map_or(String::new(), |value| format!(" \\fI{}\\fR", escape(value)));
            text += &format!(".TP\n\\fB{}\\fR{value}\n", escape(&spelling(flag)));
            for line in wrap(&escape(flag.help), 76) {
                text += &format!("{}{line}\n", if line.starts_with(['.', '\'']) { "\\&" } else { "" });
            }
        }
    }
    text
}

fn choices(flag: &Flag) -> Option<String> {
    let words = flag.value.filter(|value| value.contains('|'))?.split('|');
    let literal =
        words.map(|word| word.split('[').next().unwrap_or(word).trim_end_matches(|c: char| c.is_ascii_uppercase()));
    Some(literal.collect::<Vec<_>>().join(" "))
}

/// The first words of the commands' names, and the second words of those that have two.
fn programs(commands: &[&Command]) -> (Vec<&'static str>, String) {
    let names = || commands.iter().map(|command| command.name);
    let subcommands: Vec<_> = names().filter_map(|name| Some(name.split_once(' ')?.1)).collect();
    let programs: Vec<_> = names().filter(|name| !name.contains(' ')).collect();
    let all = [subcommands, programs.clone()].concat().join(" ");
    (programs, all)
}

/// Completions for bash, which zsh runs too after `bashcompinit`.
pub fn bash(commands: &[&Command]) -> String {
    let (programs, subcommands) = programs(commands);
    let mut cases = String::new();
    for command in commands {
        let name = command.name.rsplit(' ').next().unwrap_or_default();
        for flag in command.flags() {
            if let Some(choices) = choices(flag) {
                cases += &format!("    '{name} {flag} '*) words='{choices}' ;;\n");
            }
        }
        let flags: Vec<_> = command.flags().map(Flag::to_string).collect();
        cases += &format!("    '{name} '*' -'*) words='{}' ;;\n", flags.join(" "));
    }
    format!(
        r#"_dedupipe() {{
  local name=${{1##*/}} words=
  [[ $name == dedupipe ]] && ((COMP_CWORD > 1)) && name=${{COMP_WORDS[1]}}
  case "$name $3 $2" in
    'dedupipe '*) words='{subcommands}' ;;
{cases}  esac
  COMPREPLY=($(compgen -W "$words" -- "$2"))
}}
complete -o default -F _dedupipe dedupipe {}
"#,
        programs.join(" ")
    )
}

pub fn fish(commands: &[&Command]) -> String {
    let mut text = format!("complete -c dedupipe -n __fish_use_subcommand -x -a '{}'\n", programs(commands).1);
    for command in commands {
        let place = match command.name.split_once(' ') {
            Some((program, name)) => format!("{program} -n '__fish_seen_subcommand_from {name}'"),
            None => command.name.into(),
        };
        for flag in command.flags() {
            let short = flag.short.map_or(String::new(), |short| format!(" -s {short}"));
            let value =
                choices(flag).map_or(flag.value.map_or("", |_| " -r").into(), |choices| format!(" -x -a '{choices}'"));
            let about = flag.help.split(". ").next().unwrap_or_default().replace('\\', "\\\\").replace('\'', "\\'");
            text += &format!("complete -c {place} -l {}{short}{value} -d '{about}'\n", flag.long);
        }
    }
    text
}
