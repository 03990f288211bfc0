//! Builds flags from the [`Parameter`] declarations of neurons, storage rules and studies, so that
//! a new parameter needs no code in this crate.

use std::marker::PhantomData;
use std::path::PathBuf;

use ceilnet_parameters::{Kind, Parameter, Value};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};

/// Builds the flag `--name` for `parameter`. The help text names its `owners`, if there are any.
///
/// The flag has no clap default: the owner applies the default if the flag is absent.
pub(crate) fn build_flag(parameter: &Parameter, owners: &[String]) -> Arg {
    let mut help = parameter.description.trim_end_matches('.').to_owned();
    let mut default = parameter.default.to_string();
    let mut value_name = parameter.name.to_uppercase();
    let parse_text = {
        let parameter = parameter.clone();
        move |text: &str| parameter.parse(text)
    };
    let flag = Arg::new(parameter.name).long(parameter.name.replace('_', "-"));
    let flag = match parameter.kind {
        Kind::Number | Kind::Interval => flag.value_parser(parse_text).allow_hyphen_values(true),
        Kind::Integer => flag.value_parser(parse_text).allow_negative_numbers(true),
        Kind::Text => flag.value_parser(parse_text),
        // The default action, `SetTrue`, would give an absent flag the value `false`.
        Kind::Boolean => flag
            .value_parser(parse_text)
            .action(ArgAction::Set)
            .num_args(0)
            .default_missing_value("true"),
        Kind::Choice(names) => flag.value_parser(PossibleValuesParser::new(names).map(Value::Text)),
        Kind::List(item_kind) => {
            help += " (comma-separated)";
            flag.value_parser(parse_text)
                .action(ArgAction::Append)
                .allow_hyphen_values(*item_kind == Kind::Number)
        }
        Kind::NeuronRow | Kind::NeuronRows => {
            help += ", as a file or a list";
            (default, value_name) = ("zeros".into(), "FILE".into());
            flag.value_parser(value_parser!(PathBuf)).allow_hyphen_values(true)
        }
    };
    if !owners.is_empty() {
        help += &format!(" ({})", owners.join(", "));
    }
    if !default.is_empty() {
        help += &format!(" [default: {default}]");
    }
    match parameter.kind {
        Kind::Boolean => flag.help(help),
        _ => flag.help(help).value_name(parameter.value_name.map_or(value_name, String::from)),
    }
}

/// Builds the flag of a study's `parameter`, which also accepts a list of values to sweep over.
pub(crate) fn build_sweep_flag(parameter: &Parameter) -> Arg {
    let flag = build_flag(parameter, &[]);
    match parameter.kind {
        Kind::Number | Kind::Integer | Kind::Text | Kind::Choice(_) => {
            flag.value_delimiter(',').action(ArgAction::Append)
        }
        _ => flag,
    }
}

/// The parameters that were set on the command line, by name.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct ParameterValues {
    /// Scalars and lists.
    pub(crate) values: Vec<(&'static str, Value)>,
    /// A path or an inline list for each per-neuron array. Reading it requires the neuron count.
    pub(crate) array_sources: Vec<(&'static str, PathBuf)>,
}

impl ParameterValues {
    /// Collects the values of the flags that [`build_flag`] built for `parameters`.
    pub(crate) fn from_matches(
        parameters: impl IntoIterator<Item = Parameter>,
        matches: &ArgMatches,
    ) -> Self {
        let mut result = Self::default();
        for Parameter { name, kind, .. } in parameters {
            if matches!(kind, Kind::NeuronRow | Kind::NeuronRows) {
                result
                    .array_sources
                    .extend(matches.get_one(name).cloned().map(|path| (name, path)));
            } else if let Some(occurrences) = matches.get_many::<Value>(name) {
                let value = occurrences.cloned().reduce(concatenate_lists);
                result.values.extend(value.map(|value| (name, value)));
            }
        }
        result
    }
}

/// Combines two values of a flag that accepts several into one list.
fn concatenate_lists(first: Value, second: Value) -> Value {
    let to_items = |value| if let Value::List(items) = value { items } else { vec![value] };
    Value::List([to_items(first), to_items(second)].concat())
}

/// Alternatives of which a command uses one, such as the neuron kinds or the storage rules.
pub(crate) trait ParameterOwners {
    /// Returns the name and the parameters of each alternative.
    fn list_owners() -> impl Iterator<Item = (String, Vec<Parameter>)>;
}

/// Flags for the parameters of all alternatives in `O`, for `#[command(flatten)]`. The selected
/// alternative rejects the parameters that it does not have.
pub(crate) struct ParameterFlags<O>(pub(crate) ParameterValues, PhantomData<O>);

impl<O: ParameterOwners> ParameterFlags<O> {
    /// Returns the first declaration of each parameter name, with the names of all of its owners.
    fn merge_declarations() -> Vec<(Parameter, Vec<String>)> {
        let mut declarations: Vec<(Parameter, Vec<String>)> = Vec::new();
        for (owner, parameters) in O::list_owners() {
            for parameter in parameters {
                match declarations.iter_mut().find(|(other, _)| other.name == parameter.name) {
                    Some((_, owners)) => owners.push(owner.clone()),
                    None => declarations.push((parameter, vec![owner.clone()])),
                }
            }
        }
        declarations
    }
}

impl<O: ParameterOwners> clap::Args for ParameterFlags<O> {
    fn augment_args(command: Command) -> Command {
        let declarations = Self::merge_declarations();
        command.args(declarations.iter().map(|(parameter, owners)| build_flag(parameter, owners)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<O: ParameterOwners> clap::FromArgMatches for ParameterFlags<O> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let parameters = Self::merge_declarations().into_iter().map(|(parameter, _)| parameter);
        Ok(Self(ParameterValues::from_matches(parameters, matches), PhantomData))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Parses `arguments` for a single parameter called `step_size`.
    fn parse_arguments(kind: Kind, arguments: &str) -> Result<ParameterValues, clap::Error> {
        let parameter = Parameter::new("step_size", "", kind, Value::Unset);
        let command = Command::new("test").no_binary_name(true).arg(build_flag(&parameter, &[]));
        let matches = command.try_get_matches_from(arguments.split_whitespace())?;
        Ok(ParameterValues::from_matches([parameter], &matches))
    }

    #[test]
    fn flags_parse_each_kind_of_value() {
        for (kind, arguments, expected) in [
            (Kind::Number, "--step-size -1e-3", Value::Number(-0.001)),
            (Kind::Integer, "--step-size 7", Value::Integer(7)),
            (Kind::Boolean, "--step-size", Value::Boolean(true)),
            (Kind::Text, "--step-size flip:0.1", Value::Text("flip:0.1".into())),
            (Kind::Choice(&["a", "b"]), "--step-size b", Value::Text("b".into())),
        ] {
            assert_eq!(parse_arguments(kind, arguments).unwrap().values, [("step_size", expected)]);
        }
    }

    #[test]
    fn repeated_list_flags_are_concatenated() {
        let parsed = parse_arguments(Kind::List(&Kind::Number), "--step-size -2,1 --step-size 3");
        let expected = Value::List([-2.0, 1.0, 3.0].map(Value::Number).into());
        assert_eq!(parsed.unwrap().values, [("step_size", expected)]);
    }

    #[test]
    fn absent_flag_sets_no_value() {
        for kind in [Kind::Number, Kind::Boolean, Kind::List(&Kind::Text), Kind::NeuronRow] {
            assert_eq!(parse_arguments(kind, "").unwrap(), ParameterValues::default());
        }
    }

    #[test]
    fn flags_reject_values_of_another_kind() {
        assert!(parse_arguments(Kind::Integer, "--step-size -1").is_err());
        assert!(parse_arguments(Kind::Choice(&["a"]), "--step-size b").is_err());
    }
}
