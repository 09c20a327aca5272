use std::fmt;

use warploom_explain::Report;

use crate::{Error, Module, Options, PrintOptions};

/// What the compiler made of a kernel, why, and what to change. It displays as the text of `warploom explain`.
pub struct Explanation(Report);

/// Compiles `source` as [`compile`](crate::compile) does, and explains the result.
///
/// # Errors
///
/// As for [`compile`](crate::compile), except that a kernel that needs too much shared memory is explained too.
pub fn explain(source: &str, options: &Options) -> Result<Explanation, Error> {
    warploom_explain::explain(source, &options.file_name, options.for_pipeline()).map(Explanation).map_err(|fault| {
        // Only the compiler itself knows the place.
        crate::compile(source, options).err().unwrap_or_else(|| Error::new(fault, &options.file_name, source))
    })
}

impl Module {
    /// Like [`explain`], for this module. The lines of IR that the explanation names are those of the module as it
    /// [prints](Self::print) with its locations.
    ///
    /// # Errors
    ///
    /// As for [`explain`].
    pub fn explain(&self, options: &Options) -> Result<Explanation, Error> {
        let text = self.print(&PrintOptions::new().locations(true));
        let explained = explain(&text, &options.clone().file_name(&*self.source.name));
        // Compiling the module itself gives the place in what it was made from.
        explained.map_err(|error| self.compile(options).err().unwrap_or(error))
    }
}

impl Explanation {
    /// The same facts as versioned JSON.
    pub fn to_json(&self) -> String {
        self.0.to_json()
    }

    /// One page with pictures.
    pub fn to_html(&self) -> String {
        self.0.to_html()
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.to_text())
    }
}

impl fmt::Debug for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
