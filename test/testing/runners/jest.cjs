require("./checks.cjs")(test);
