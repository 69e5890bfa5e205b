require("./checks.cjs")(require("node:test").test);
