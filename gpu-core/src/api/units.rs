//! A library's source files: finding a name among them, and compiling the kernels that they lack.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use gpu_compile::{Compiler, NO_INSTANCE};
use gpu_image::{Source, stem};

use super::kernel::Kernel;
use crate::launch::Loaded;
use crate::memory::Module;
use crate::{Error, ErrorKind, Result, process};

pub(super) struct Units(Mutex<Vec<Unit>>);

struct Unit {
    module: Arc<Module>,
    /// Whether the program has had a kernel or a global of `module`, which then has to stay.
    is_used: bool,
    /// By symbol.
    kernels: HashMap<String, Kernel>,
    /// Those that were compiled when they were asked for, by the name that was given.
    added: HashMap<String, Kernel>,
}

impl Units {
    pub fn new(modules: Vec<Arc<Module>>) -> Self {
        let units = modules.into_iter().map(|module| Unit {
            module,
            is_used: false,
            kernels: HashMap::new(),
            added: HashMap::new(),
        });
        Self(Mutex::new(units.collect()))
    }

    /// The module that has the global, and what `look` makes of it.
    pub fn global<T>(
        &self,
        name: &str,
        look: impl Fn(&Module) -> Result<T>,
    ) -> Result<(Arc<Module>, T)> {
        let mut units = process::lock(&self.0)?;
        let (unit, found) = find(&units, "global", name, look)?;
        units[unit].is_used = true;
        Ok((units[unit].module.clone(), found))
    }

    /// Its modules that call a SHMEM library, which then have to stay.
    pub fn with_shmem(&self) -> Result<Vec<Arc<Module>>> {
        let mut units = process::lock(&self.0)?;
        let found = units
            .iter_mut()
            .filter(|unit| unit.module.shmem_ready.is_some());
        let keep = |unit: &mut Unit| {
            unit.is_used = true;
            unit.module.clone()
        };
        Ok(found.map(keep).collect())
    }

    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let mut units = process::lock(&self.0)?;
        if let Some(kernel) = units.iter().find_map(|unit| unit.added.get(name)) {
            return Ok(kernel.clone());
        }
        let missing = match find(&units, "kernel", name, |module| module.find_kernel(name)) {
            Ok((unit, index)) => return units[unit].kernel(index),
            Err(error) if error.kind() == ErrorKind::NotFound => error,
            Err(error) => return Err(error),
        };
        let is_template = |unit: &Unit| omission(&unit.module, name) == Some(NO_INSTANCE);
        if !name.contains('<') && units.iter().any(is_template) {
            let message =
                format!("`{name}` is a template: give its arguments, as in `{name}<float>`");
            return Err(Error::new(ErrorKind::NotFound, message));
        }
        let modules = units.iter().map(|unit| unit.module.clone()).enumerate();
        let mut likely: Vec<_> = modules.filter(|(_, it)| may_have(it, name)).collect();
        drop(units);

        likely.sort_by_key(|(_, module)| !knows(module, name));
        let mut failure = None;
        for (unit, module) in likely {
            let reason = omission(&module, name);
            let error = match (self.add(unit, &module, name), reason) {
                (Ok(kernel), _) => return Ok(kernel),
                (Err(error), _) if error.is_fatal() => return Err(error),
                (Err(_), Some(reason)) if !name.contains('<') => {
                    let message = format!("kernel `{name}` cannot be built for this device");
                    Error::new(ErrorKind::Compile, message).with_log(reason)
                }
                (Err(error), _) => error.context(format_args!("cannot add the kernel `{name}`")),
            };
            failure.get_or_insert(error);
        }
        Err(failure.unwrap_or(missing))
    }

    /// Compiles a kernel of the unit's source. No lock is held meanwhile.
    fn add(&self, unit: usize, module: &Arc<Module>, name: &str) -> Result<Kernel> {
        let none = || Error::new(ErrorKind::NotFound, "the library has no source");
        let (device, whole) = (&module.device, module.source.as_ref().ok_or_else(none)?);
        let alone = Module::compile(
            device,
            &whole.clone().with_only(name),
            Compiler::instances_alone,
        )?;
        let info = &alone.kernels()[alone.find_kernel(name)?];
        let finish = |unit: &mut Unit, kernel: Kernel| {
            unit.added.insert(name.to_owned(), kernel.clone());
            Ok(kernel)
        };

        let mut units = process::lock(&self.0)?;
        let own = &mut units[unit];
        // It may be there under another spelling.
        if let Ok(index) = own.module.find_kernel(info.symbol()) {
            return own.kernel(index).and_then(|kernel| finish(own, kernel));
        }
        let Some(variable) = omission(&alone, name) else {
            let kernel = match own.kernels.get(info.symbol()) {
                Some(kernel) => kernel.clone(),
                None => Kernel(Arc::new(Loaded::new(&alone, info)?)),
            };
            own.kernels.insert(info.symbol().into(), kernel.clone());
            return finish(own, kernel);
        };

        let refusal = || {
            Err(Error::invalid(format!(
                "{variable}, so it has to be compiled with the rest of its file, which is in use already; \
                 name it with `Source::instantiate`, or with `gpu build --instantiate`"
            )))
        };
        if own.is_used {
            return refusal();
        }
        drop(units);
        let whole = whole.clone().instantiate(name);
        let together = Module::compile(device, &whole, Compiler::with_launches)?;
        let own = &mut process::lock(&self.0)?[unit];
        if !own.is_used {
            own.module = together;
        }
        match own.module.find_kernel(info.symbol()) {
            Ok(index) => own.kernel(index).and_then(|kernel| finish(own, kernel)),
            Err(_) => refusal(),
        }
    }
}

impl Unit {
    fn kernel(&mut self, index: usize) -> Result<Kernel> {
        let info = &self.module.kernels()[index];
        if let Some(kernel) = self.kernels.get(info.symbol()) {
            return Ok(kernel.clone());
        }
        let kernel = Kernel(Arc::new(Loaded::new(&self.module, info)?));
        self.kernels.insert(info.symbol().into(), kernel.clone());
        self.is_used = true;
        Ok(kernel)
    }
}

fn omission<'m>(module: &'m Module, name: &str) -> Option<&'m str> {
    let mut omissions = module.image.omissions();
    Some(omissions.find(|omission| omission.0 == stem(name))?.1)
}

/// Whether its image shows that its source has a kernel of this name.
fn knows(module: &Module, name: &str) -> bool {
    let mut kernels = module.kernels().iter();
    kernels.any(|kernel| stem(kernel.name()) == stem(name)) || omission(module, name).is_some()
}

/// Whether compiling is worth a try.
fn may_have(module: &Module, name: &str) -> bool {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mentions = |text: &str| text.split(|c| !is_word(c)).any(|word| word == stem(name));
    let in_source = |source: &Source| {
        mentions(source.text()) || source.headers().any(|(_, text)| mentions(text))
    };
    match name.contains('<') {
        true => (module.source.as_ref()).is_some_and(|it| knows(module, name) || in_source(it)),
        false => omission(module, name).is_some(),
    }
}

/// Looks in every module, of which exactly one must have the name.
fn find<T>(
    units: &[Unit],
    what: &str,
    name: &str,
    look: impl Fn(&Module) -> Result<T>,
) -> Result<(usize, T)> {
    if name.contains('\0') {
        return Err(Error::invalid(format!(
            "the {what} name {name:?} holds a NUL"
        )));
    }
    let (mut found, mut misses) = (None, Vec::new());
    for (unit, Unit { module, .. }) in units.iter().enumerate() {
        match look(module) {
            Ok(_) if found.is_some() => {
                return Err(Error::invalid(format!(
                    "more than one source file of this bundle has a {what} named `{name}`; rename one, or bundle them apart"
                )));
            }
            Ok(item) => found = Some((unit, item)),
            Err(error) if error.kind() == ErrorKind::NotFound => misses.push(error),
            Err(error) => return Err(error),
        }
    }
    found.ok_or_else(|| match &misses[..] {
        [only] => only.clone(),
        _ => Error::new(
            ErrorKind::NotFound,
            format!(
                "no {what} named `{name}` in any of the bundle's {} source files",
                misses.len()
            ),
        )
        .with_log(
            misses
                .iter()
                .map(Error::to_string)
                .collect::<Vec<_>>()
                .join("\n"),
        ),
    })
}
