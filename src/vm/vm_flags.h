/* Constants that are the same in every CRuby that has a layout table. tools/layout/probe.c checks these against each
 * version's headers, so a version that changes one cannot get a table unnoticed. */
#ifndef RBL_VM_VM_FLAGS_H
#define RBL_VM_VM_FLAGS_H

enum {
    RBL_WORD = 8,

    RBL_TYPE_MASK = 0x1F,
    RBL_TYPE_CLASS = 0x02,
    RBL_TYPE_MODULE = 0x03,
    RBL_TYPE_STRING = 0x05,
    RBL_TYPE_ARRAY = 0x07,
    RBL_TYPE_IMEMO = 0x1A,
    RBL_IMEMO_SHIFT = 12,
    RBL_IMEMO_MASK = 0x0F,
    RBL_IMEMO_SVAR = 2,
    RBL_IMEMO_METHOD = 6,
    RBL_IMEMO_ISEQ = 7,
    RBL_SVAR_METHOD = 8,
    RBL_DEFINITION_FUNCTION = 8,
    RBL_IFUNC_FUNCTION = 16,

    /* A method that define_method made holds a Proc, whose block has the code or is another Proc. */
    RBL_DEFINITION_TYPE_MASK = 0x0F,
    RBL_DEFINITION_BMETHOD = 4,
    RBL_DEFINITION_PROC = 8,
    RBL_TYPE_DATA = 0x0C,
    RBL_DATA_POINTER = 32,
    RBL_BLOCK_PROC = 0,
    RBL_BLOCK_CODE = 16,
    RBL_BLOCK_TYPE = 24,
    RBL_BLOCK_TYPE_PROC = 3,

    RBL_STRING_ON_HEAP = 1 << 13,
    RBL_STRING_LEN_SHIFT = 14,
    RBL_STRING_LEN_MASK = 0x1F,
    RBL_STRING_LEN = 16,
    RBL_STRING_BYTES = 24,
    RBL_ARRAY_EMBEDDED = 1 << 13,
    RBL_ARRAY_LEN_SHIFT = 15,
    RBL_ARRAY_EMBEDDED_ITEMS = 16,
    RBL_ARRAY_LEN = 16,
    RBL_ARRAY_ITEMS = 32,

    /* An ID table begins with its capacity. An item begins with the serial number of its ID, or 0. */
    RBL_ID_TABLE_COUNT = 4,
    RBL_ID_TABLE_ITEMS = 16,
    RBL_ID_ITEM_SIZE = 16,
    RBL_ID_ITEM_VALUE = 8,

    /* An environment: its method lies two words below `ep`, and its parent or block one below. On the heap, the
     * object that it belongs to lies one above. */
    RBL_ENV_METHOD = -2 * RBL_WORD,
    RBL_ENV_PARENT = -1 * RBL_WORD,
    RBL_ENV_OBJECT = RBL_WORD,
    RBL_ENV_LOCAL = 0x02,
    RBL_FRAME_FINISH = 0x20,
    RBL_FRAME_C = 0x80,
    RBL_FRAME_MAGIC_MASK = 0x7FFF0001,
    RBL_FRAME_METHOD = 0x11110001,
    RBL_FRAME_BLOCK = 0x22220001,
    RBL_FRAME_CLASS = 0x33330001,
    RBL_FRAME_TOP = 0x44440001,
    RBL_FRAME_CFUNC = 0x55550001,
    RBL_FRAME_IFUNC = 0x66660001,
    RBL_FRAME_EVAL = 0x77770001,
    RBL_FRAME_RESCUE = 0x78880001,
    RBL_FRAME_DUMMY = 0x79990001,
    /* In 2.5 the rescue and dummy frame types have a bit above the mask. */
    RBL_FRAME_OLD_RESCUE = 0x08880001,
    RBL_FRAME_OLD_DUMMY = 0x19990001,

    RBL_ISEQ_METHOD = 1,
    RBL_ISEQ_BLOCK = 2,
    RBL_ISEQ_RESCUE = 4,
    RBL_ISEQ_ENSURE = 5,
    RBL_ISEQ_EVAL = 6,
    RBL_ISEQ_PLAIN = 8,

    /* A control frame's receiver lies just before its `ep`, and an execution context's thread just after its fiber. */
    RBL_SELF_BEFORE_EP = RBL_WORD,
    RBL_THREAD_AFTER_FIBER = RBL_WORD,

    RBL_ZJIT_C_FRAME = 1, /* the jit_return of a C method that ZJIT called */

    RBL_THREAD_RUNNABLE = 0,
    RBL_INTERRUPT_PENDING = 0x02,
    RBL_INTERRUPT_JOB = 0x04,
    RBL_INTERRUPT_TRAP = 0x08,
    RBL_ID_SHIFT = 4,

    /* Private to gc.c, symbol.c and st.c. The layout check at start-up covers all but RBL_GC_MODE_MARKING. */
    RBL_GC_MODE_MARKING = 1,
    RBL_SYMBOLS_IDS = 16,
    RBL_IDS_PER_ARRAY = 512,
    RBL_ID_DIRECTORY_PAGES = 8,
    RBL_ID_LIST_NAME = 24,
    RBL_TABLE_ENTRY_SIZE = 24,
    RBL_SHAPE_ID_SHIFT = 32,
};

#endif
