import js from "@eslint/js";
import globals from "globals";

const embedded = "This file is included by the C preprocessor, which cannot read";

export default [
  { ignores: ["build/"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  { files: ["src/viewer/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["test/**/*.js"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
  {
    files: ["src/export/*.js"],
    languageOptions: { sourceType: "script", globals: globals.browser },
    rules: {
      semi: "error",
      quotes: ["error", "double"],
      "no-restricted-syntax": [
        "error",
        { selector: "TemplateLiteral", message: `${embedded} a template literal.` },
        { selector: "Literal[regex]", message: `${embedded} a regular expression.` },
        { selector: "PrivateIdentifier", message: `${embedded} a private name.` },
        { selector: "[operator='??=']", message: `${embedded} ??=, which is a trigraph.` },
      ],
    },
  },
];
