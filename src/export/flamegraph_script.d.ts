/** A macro of the C file that includes the script. It makes `main` a string, which the exported file calls. */
declare function rblScript(main: () => void): void;
