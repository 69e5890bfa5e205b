require("./checks.cjs")(test, jest, require("gopark"));
